import { stepLimit } from '../core/limits.js';
import { Phase } from '../core/phase.js';
import { hasMethods } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';
import { addSchedule } from './schedule-source.js';

interface JobQueueService {
  /** Stops claiming jobs, waits for the running ones, and then hands back those that have not finished. */
  onModuleDestroy(): unknown;
  readonly jobQueueStrategy: {
    /** How long `onModuleDestroy()` waits for jobs, 20 s by default. Only the polling strategies have it. */
    gracefulShutdownTimeout?: number;
    /** Stores a job's state. Only the polling strategies have it, and they hand a job back as PENDING. */
    update?(job: { readonly queueName: string; readonly state: string }): Promise<void>;
    /** The queue of the BullMQ strategy. The strategy closes it when it stops, and again when it is destroyed. */
    readonly queue?: { close(): Promise<void> };
  };
}

interface SchedulerStrategy {
  executeTask(task: { readonly id: string }): (...args: unknown[]) => unknown;
  /** The default strategy's method for a run that was requested by hand. Early releases use `executeTask`. */
  runManually?(task: { readonly id: string }): unknown;
}

/**
 * The time that Vendure needs to hand a job back. It checks its timeout every 200 ms, and sleeps for a second
 * after handing a job back.
 */
const HAND_BACK_MS = 1500;

export const vendure = defineIntegration({
  option: 'vendure',
  package: '@vendure/core',
  versions: '3.3 to 3.8',
  setUp(kit) {
    kit.onInstance<JobQueueService>(['createQueue', 'getJobQueues', 'addBuffer'], (service) =>
      stopQueuesFirst(kit, service),
    );
    // Vendure's `SchedulerService` is not matched on purpose, so that the field search finds croner's jobs in
    // it.
    kit.onHeld<SchedulerStrategy>(['executeTask', 'getTasks', 'updateTask'], (strategy) =>
      countTasks(kit, strategy),
    );
  },
});

/**
 * The `onModuleDestroy` of `JobQueueService` drains the job queues, so it is run at the trigger, as by
 * `stopFirst`.
 */
function stopQueuesFirst(kit: Kit, service: JobQueueService): void {
  requireMembers(service, ['jobQueueStrategy']);
  const strategy = service.jobQueueStrategy;
  kit.patch(service, 'onModuleDestroy', (proceed) => {
    if (!kit.isStopping) return proceed();
    // A job must be back in its queue before anything that it uses closes, or it would fail for good.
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
    // Keep the BullMQ queue open during this hook, because requests and event handlers still add jobs.
    let keepsQueueOpen = true;
    if (hasMethods(strategy.queue, ['addBulk', 'close'])) {
      kit.patch(strategy.queue!, 'close', async (close) => (keepsQueueOpen ? undefined : close()));
    }
    return Promise.resolve(proceed()).finally(() => (keepsQueueOpen = false));
  });
  kit.onBuilt(() => kit.host.registry.stopFirst.add(service));
}

/**
 * Counts the running scheduled tasks. The croner integration stops the schedule, but cannot always count its
 * runs, because not every release of Vendure returns the promise of a run to croner.
 */
function countTasks(kit: Kit, strategy: SchedulerStrategy): void {
  const { work } = addSchedule(kit, 'vendure tasks');
  kit.patch(strategy, 'executeTask', (proceed, [task]) => {
    const execute = proceed(task);
    return (...args) => work.watch(task.id, execute(...args));
  });
  if (!hasMethods(strategy, ['runManually'])) return;
  kit.patch(strategy, 'runManually', (proceed, args) => work.watch(args[0].id, proceed(...args)));
}
