import { viewOf } from '../../util/shape.js';
import { ignore } from '../../util/waiters.js';
import { defineIntegration } from '../integration.js';
import { requireMembers } from '../members.js';
import { drainQueueEvents, type QueueEvents } from './queue-events.js';
import { drainWorker, suppressConnectionClosedError, type Worker } from './worker.js';

/** Of @nestjs/bullmq. */
interface Explorer {
  /** Starts the worker of one `@Processor()` class. */
  handleProcessor(processor: { readonly worker: Worker }, ...rest: unknown[]): void;
}

interface Queue {
  readonly name: string;
  readonly opts?: { readonly processors?: readonly unknown[] };
  close(): unknown;
  disconnect?(): unknown;
}

/** Of @nestjs/bullmq. */
interface NestQueue extends Queue {
  /** Closes the workers of `processors`, and then the queue. */
  onApplicationShutdown(): Promise<void>;
}

/** Workers close at the trigger and finish their jobs. Queues stay open, so that jobs can add jobs. */
export const bullmq = defineIntegration({
  option: 'bullmq',
  package: 'bullmq',
  versions: '4.0 to 6.9',
  setUp(kit) {
    /** The jobs that have ended during the shutdown, as `queue:id`. */
    const drained = new Set<string>();

    kit.onHeld<Worker>(['getNextJob', 'whenCurrentJobsFinished', 'waitUntilReady'], (worker) =>
      drainWorker(kit, worker, drained),
    );
    kit.onHeld<QueueEvents>(['consumeEvents', 'waitUntilReady'], (events) =>
      drainQueueEvents(kit, events, drained),
    );
    // A worker fetches its first job at once, and so cannot wait for the next search of the fields.
    kit.onInstance<Explorer>(['registerWorkers', 'registerQueueEventListeners'], (explorer) =>
      kit.patch(explorer, 'handleProcessor', (proceed, args) => {
        proceed(...args);
        kit.offer(args[0].worker);
      }),
    );

    kit.onHeld<Queue>(['addBulk', 'obliterate', 'waitUntilReady'], (queue) => {
      requireMembers(queue, ['name', 'close()']);
      suppressConnectionClosedError(kit, queue);
      if (!queue.opts?.processors?.length) return;
      const keptOpen = viewOf(queue, { close: ignore, disconnect: undefined }) as NestQueue;
      requireMembers(keptOpen, ['onApplicationShutdown()']);
      kit.addSource({
        name: `bullmq ${queue.name} processors`,
        stop: () => keptOpen.onApplicationShutdown(),
      });
    });
  },
});
