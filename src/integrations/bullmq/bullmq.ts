import type { InFlight } from '../../tracking/in-flight.js';
import type { Method } from '../../util/patch.js';
import { viewOf } from '../../util/shape.js';
import { ignore } from '../../util/waiters.js';
import { defineIntegration } from '../integration.js';
import type { Members } from '../members.js';
import { drainQueueEvents, QUEUE_EVENTS, type QueueEvents } from './queue-events.js';
import { drainWorker, suppressConnectionClosedError, WORKER, type Worker } from './worker.js';

interface Wrapper {
  readonly instance: Record<string, Method> & { readonly worker?: Worker };
}

/** Of @nestjs/bullmq. Each of these attaches one decorated class or method. */
interface Explorer {
  handleProcessor(processor: { readonly worker: Worker }, ...rest: unknown[]): void;
  handleWorkerEvents(method: string, wrapper: Wrapper, ...rest: unknown[]): void;
  handleQueueEvents(
    method: string,
    wrapper: Wrapper,
    events: QueueEvents,
    ...rest: unknown[]
  ): void;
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

const EXPLORER: Members<Explorer> = {
  handleProcessor: 'function',
  handleWorkerEvents: 'function',
  handleQueueEvents: 'function',
};
const QUEUE: Members<Queue> = { name: 'string', close: 'function' };

/** Workers close at the trigger and finish their jobs. Queues stay open, so that jobs can add jobs. */
export const bullmq = defineIntegration({
  option: 'bullmq',
  package: 'bullmq',
  versions: '4.0 to 6.9',
  setUp(kit) {
    const workOf = new WeakMap<object, InFlight>();
    /** The jobs that have ended during the shutdown, as `queue:id`. */
    const drained = new Set<string>();

    kit.onHeld<Worker>(
      ['getNextJob', 'whenCurrentJobsFinished', 'waitUntilReady'],
      WORKER,
      (worker) => {
        workOf.set(worker, drainWorker(kit, worker, drained));
      },
    );
    kit.onHeld<QueueEvents>(['consumeEvents', 'waitUntilReady'], QUEUE_EVENTS, (events) => {
      workOf.set(events, drainQueueEvents(kit, events, drained));
    });

    /** Makes the explorer bind a listener that is counted with the work of its emitter. */
    function watched(method: string, wrapper: Wrapper, emitter: object): Wrapper {
      const { instance } = wrapper;
      const [work, listener] = [workOf.get(emitter), instance[method]!];
      if (!work) return wrapper;
      const overrides = {
        [method]: (...args: unknown[]) => work.watch(method, listener.apply(instance, args)),
      };
      return viewOf(wrapper, { instance: viewOf(instance, overrides) });
    }

    kit.onInstance<Explorer>(
      ['registerWorkers', 'registerQueueEventListeners'],
      EXPLORER,
      (explorer) => {
        kit.patch(explorer, 'handleProcessor', (proceed, args) => {
          proceed(...args);
          kit.offer(args[0].worker);
        });
        kit.patch(explorer, 'handleWorkerEvents', (proceed, [method, wrapper, ...rest]) =>
          proceed(method, watched(method, wrapper, wrapper.instance.worker!), ...rest),
        );
        kit.patch(explorer, 'handleQueueEvents', (proceed, [method, wrapper, events, ...rest]) => {
          kit.offer(events);
          proceed(method, watched(method, wrapper, events), events, ...rest);
        });
      },
    );

    kit.onHeld<Queue>(['addBulk', 'obliterate', 'waitUntilReady'], QUEUE, (queue) => {
      suppressConnectionClosedError(kit, queue);
      if (!queue.opts?.processors?.length) return;
      const keptOpen = viewOf(queue, { close: ignore, disconnect: undefined }) as NestQueue;
      kit.require(keptOpen, { ...QUEUE, onApplicationShutdown: 'function' });
      kit.addSource({
        name: `bullmq ${queue.name} processors`,
        stop: () => keptOpen.onApplicationShutdown(),
      });
    });
  },
});
