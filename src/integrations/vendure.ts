import { stepLimit } from '../engine/limits.js';
import { Phase } from '../engine/phase.js';
import { hasMethods } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import type { Members } from './members.js';

interface JobQueueService {
  /** Claims no more jobs, waits for those in hand, and then hands them back. */
  onModuleDestroy(): unknown;
  readonly jobQueueStrategy: {
    /** How long that wait is, 20 s by default. Only the strategies that poll have it. */
    gracefulShutdownTimeout?: number;
  };
}

interface SchedulerStrategy {
  executeTask(task: { readonly id: string }): (...args: unknown[]) => unknown;
  /** Of the default strategy, for a run that was asked for by hand. Early releases use `executeTask`. */
  runManually?(task: { readonly id: string }): unknown;
}

const JOB_QUEUE: Members<JobQueueService> = { onModuleDestroy: 'function', jobQueueStrategy: {} };

/** It looks at the time every 200 ms, and after handing a job back it sleeps for a second. */
const HAND_BACK_MS = 1500;

export const vendure = defineIntegration({
  option: 'vendure',
  package: '@vendure/core',
  versions: '3.3 to 3.8',
  setUp(kit) {
    kit.onInstance<JobQueueService>(
      ['createQueue', 'getJobQueues', 'addBuffer'],
      JOB_QUEUE,
      (service) => stopQueuesFirst(kit, service),
    );
    // Its `SchedulerService` is left for the search, which finds croner's jobs in it.
    kit.onHeld<SchedulerStrategy>(
      ['executeTask', 'getTasks', 'updateTask'],
      { executeTask: 'function' },
      (strategy) => countTasks(kit, strategy),
    );
  },
});

/**
 * The hook of `JobQueueService` is its drain, and so goes first. That holds for the strategies that
 * poll, such as the SQL queue. With BullMQ the hook also closes the queue to which requests add jobs,
 * so there it keeps its place, and the worker is drained like any other of BullMQ.
 */
function stopQueuesFirst(kit: Kit, service: JobQueueService): void {
  const strategy = service.jobQueueStrategy;
  if (strategy.gracefulShutdownTimeout === undefined) return;
  // A longer wait than the hook has would leave the job marked as running, for ever.
  kit.patch(service, 'onModuleDestroy', (proceed) => {
    const { limits } = kit.settings;
    const mayWaitMs = stepLimit(limits, limits.timeout, Phase.Close) - HAND_BACK_MS;
    if (kit.isStopping && mayWaitMs < strategy.gracefulShutdownTimeout!) {
      strategy.gracefulShutdownTimeout = Math.max(Math.round(mayWaitMs), 0);
    }
    return proceed();
  });
  kit.onBuilt(() => kit.registry.stopFirst.add(service));
}

/** The integration of croner stops the schedule. But not every release gives croner the promise of a run. */
function countTasks(kit: Kit, strategy: SchedulerStrategy): void {
  const { work } = kit.addSource({ name: 'vendure tasks', isService: false });
  kit.patch(strategy, 'executeTask', (proceed, [task]) => {
    const execute = proceed(task);
    return (...args) => work.watch(task.id, execute(...args));
  });
  if (!hasMethods(strategy, ['runManually'])) return;
  kit.patch(strategy, 'runManually', (proceed, args) => work.watch(args[0].id, proceed(...args)));
}
