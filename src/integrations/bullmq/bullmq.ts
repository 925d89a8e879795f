import { viewOf } from '../../util/shape.js';
import { ignore } from '../../util/waiters.js';
import { defineIntegration } from '../integration.js';
import { requireMembers } from '../members.js';
import { drainQueueEvents, type QueueEvents } from './queue-events.js';
import { drainWorker, suppressConnectionClosedError, type Worker } from './worker.js';

/** The `BullExplorer` of @nestjs/bullmq. */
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

/** A queue that @nestjs/bullmq has created, and to which it has added a hook. */
interface NestQueue extends Queue {
  /** Closes the workers of `processors`, and then the queue. */
  onApplicationShutdown(): Promise<void>;
}

/** Workers pause at the trigger and finish their jobs. Queues stay open, so that jobs can add jobs. */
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
    // A worker fetches its first job at once. So attach to it as it is created, and not at the next field
    // search.
    kit.onInstance<Explorer>(['registerWorkers', 'registerQueueEventListeners'], (explorer) =>
      kit.patch(explorer, 'handleProcessor', (proceed, args) => {
        proceed(...args);
        kit.offer(args[0].worker);
      }),
    );

    kit.onHeld<Queue>(['addBulk', 'obliterate', 'waitUntilReady'], (queue) => {
      requireMembers(queue, ['name', 'close()']);
      suppressConnectionClosedError(kit, queue);
      // The workers of @nestjs/bullmq's `processors` option can be reached only through the queue's
      // `onApplicationShutdown()`. That hook is called on a view of the queue which does not close the queue.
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
