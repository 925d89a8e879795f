import { stepLimit } from '../core/limits.js';
import { Phase } from '../core/phase.js';
import { hasMethods } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';
import { addSchedule } from './schedule-source.js';

interface JobQueueService {
  /** Claims no more jobs, waits for those in hand, and then hands them back. */
  onModuleDestroy(): unknown;
  readonly jobQueueStrategy: {
    /** How long that wait is, 20 s by default. Only the strategies that poll have it. */
    gracefulShutdownTimeout?: number;
    /** Stores a job's state. Only the strategies that poll have it, and they hand a job back as PENDING. */
    update?(job: { readonly queueName: string; readonly state: string }): Promise<void>;
    /** Of the strategy for BullMQ, which closes it as it stops, and again as it is destroyed. */
    readonly queue?: { close(): Promise<void> };
  };
}

interface SchedulerStrategy {
  executeTask(task: { readonly id: string }): (...args: unknown[]) => unknown;
  /** Of the default strategy, for a run that was asked for by hand. Early releases use `executeTask`. */
  runManually?(task: { readonly id: string }): unknown;
}

/** It looks at the time every 200 ms, and after handing a job back it sleeps for a second. */
const HAND_BACK_MS = 1500;

export const vendure = defineIntegration({
  option: 'vendure',
  package: '@vendure/core',
  versions: '3.3 to 3.8',
  setUp(kit) {
    kit.onInstance<JobQueueService>(['createQueue', 'getJobQueues', 'addBuffer'], (service) =>
      stopQueuesFirst(kit, service),
    );
    // Its `SchedulerService` is left for the search, which finds croner's jobs in it.
    kit.onHeld<SchedulerStrategy>(['executeTask', 'getTasks', 'updateTask'], (strategy) =>
      countTasks(kit, strategy),
    );
  },
});

/** The hook of `JobQueueService` is its drain, and so goes first. */
function stopQueuesFirst(kit: Kit, service: JobQueueService): void {
  requireMembers(service, ['jobQueueStrategy']);
  const strategy = service.jobQueueStrategy;
  kit.patch(service, 'onModuleDestroy', (proceed) => {
    if (!kit.isStopping) return proceed();
    // The job must be back in its queue before anything closes under it, or it would fail for good.
    const { limits } = kit.host.settings;
    const mayWaitMs = Math.max(stepLimit(limits, limits.timeout, Phase.Intake) - HAND_BACK_MS, 0);
    if (mayWaitMs < (strategy.gracefulShutdownTimeout ?? 0)) {
      strategy.gracefulShutdownTimeout = Math.round(mayWaitMs);
    }
    if (hasMethods(strategy, ['update'])) {
      kit.patch(strategy, 'update', async (update, [job]) => {
        await update(job);
        if (job.state === 'PENDING') kit.noteHandedBack(`job ${job.queueName}`);
      });
    }
    // Requests and event handlers still add jobs.
    let keepsQueueOpen = true;
    if (hasMethods(strategy.queue, ['addBulk', 'close'])) {
      kit.patch(strategy.queue!, 'close', async (close) => (keepsQueueOpen ? undefined : close()));
    }
    return Promise.resolve(proceed()).finally(() => (keepsQueueOpen = false));
  });
  kit.onBuilt(() => kit.host.registry.stopFirst.add(service));
}

/** The integration of croner stops the schedule. But not every release gives croner the promise of a run. */
function countTasks(kit: Kit, strategy: SchedulerStrategy): void {
  const { work } = addSchedule(kit, 'vendure tasks');
  kit.patch(strategy, 'executeTask', (proceed, [task]) => {
    const execute = proceed(task);
    return (...args) => work.watch(task.id, execute(...args));
  });
  if (!hasMethods(strategy, ['runManually'])) return;
  kit.patch(strategy, 'runManually', (proceed, args) => work.watch(args[0].id, proceed(...args)));
}
