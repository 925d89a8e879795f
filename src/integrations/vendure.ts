import { stepLimit } from '../engine/limits.js';
import { Phase } from '../engine/phase.js';
import { defineIntegration } from './integration.js';
import type { Members } from './members.js';

interface JobQueueService {
  /** Claims no more jobs, waits for those in hand, and then hands them back. */
  onModuleDestroy(): unknown;
  readonly jobQueueStrategy: {
    /** How long that wait is, 20 s by default. Only the strategies that poll have it. */
    gracefulShutdownTimeout?: number;
  };
}

const SERVICE: Members<JobQueueService> = { onModuleDestroy: 'function', jobQueueStrategy: {} };

/** It looks at the time every 200 ms, and after handing a job back it sleeps for a second. */
const HAND_BACK_MS = 1500;

/**
 * The hook of its `JobQueueService` is its drain, and so goes first. That holds for the strategies
 * that poll, such as the SQL queue. With BullMQ the hook also closes the queue to which requests add
 * jobs, so there it keeps its place, and the worker is drained like any other of BullMQ.
 */
export const vendure = defineIntegration({
  option: 'vendure',
  package: '@vendure/core',
  versions: '3.3 to 3.8',
  setUp(kit) {
    const shape = ['createQueue', 'getJobQueues', 'addBuffer'];
    kit.onInstance<JobQueueService>(shape, SERVICE, (service) => {
      const strategy = service.jobQueueStrategy;
      if (strategy.gracefulShutdownTimeout === undefined) return;
      kit.onBuilt(() => kit.registry.stopFirst.add(service));
      // A longer wait than the hook has would leave the job marked as running, for ever.
      kit.patch(service, 'onModuleDestroy', (proceed) => {
        const { limits } = kit.settings;
        const mayWaitMs = stepLimit(limits, limits.timeout, Phase.Close) - HAND_BACK_MS;
        if (kit.isStopping && mayWaitMs < strategy.gracefulShutdownTimeout!) {
          strategy.gracefulShutdownTimeout = Math.max(Math.round(mayWaitMs), 0);
        }
        return proceed();
      });
    });
  },
});
