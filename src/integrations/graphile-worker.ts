import type { EventEmitter } from 'node:events';
import { SEQUENCE } from '../core/sequence.js';
import { nextTurn } from '../util/clock.js';
import { hasMethods, peek } from '../util/shape.js';
import { ignore, Waiters } from '../util/waiters.js';
import { defineIntegration } from './integration.js';

/** A worker, or the pool of all workers. The pool waits for its workers through `Promise.allSettled()`. */
interface Stoppable {
  /** Settles when the worker or pool has stopped, and its jobs are done. */
  readonly promise: Promise<unknown>;
}

/** What graphile-worker's `run()` returns. */
interface Runner {
  readonly events: Pick<EventEmitter, 'on'>;
  readonly promise: Pick<Promise<unknown>, 'then'>;
  /** Waits for the jobs, and closes the connections. A second call rejects. */
  stop(...args: unknown[]): Promise<void>;
}

const isRunner = (runner: object): boolean =>
  hasMethods(runner, ['stop', 'addJob']) && hasMethods(peek(runner, 'promise'), ['then']);

/**
 * The runner stops at the trigger, through our call or through its own signal handler, and finishes its jobs.
 * It would then close the connections that `addJob()` needs. To delay that, `then()` of each worker's promise
 * is patched, so that the pool learns that its workers have ended only when the rest of the application has
 * drained.
 *
 * The jobs' `abortSignal` is left to the package, which fires it after `gracefulShutdownAbortTimeout`.
 */
export const graphileWorker = defineIntegration({
  option: 'graphileWorker',
  package: 'graphile-worker',
  versions: '0.15 to 0.18',
  setUp(kit) {
    kit.onHeld<Runner>(isRunner, (runner) => {
      const stop = runner.stop.bind(runner);
      const flushed = new Waiters();
      const mayClose = flushed.wait();
      let pool: Stoppable | undefined;
      /** Whether the pool has begun to release its workers during this shutdown. */
      let hasReleased = false;
      let stopping: Promise<unknown> | undefined;

      const { work } = kit.addSource({
        name: 'graphile-worker',
        async stop() {
          // The package's own signal handler runs right after ours, and may stop the runner itself.
          await nextTurn();
          if (!hasReleased) stopping = stop().catch(ignore);
          await nextTurn();
          if (!hasReleased) await stopping;
        },
      });
      const whileStopping = <Event>(name: string, listener: (event: Event) => void): unknown =>
        runner.events.on(name, (event) => kit.isStopping && kit.attempt(() => listener(event)));

      whileStopping('pool:gracefulShutdown', (event: { pool: Stoppable }) => (pool = event.pool));
      whileStopping('worker:release', ({ worker: { promise } }: { worker: Stoppable }) => {
        hasReleased = true;
        const end = work.begin('job');
        promise.then(end, end);
        kit.patch(promise, 'then', (then, args) => mayClose.then(() => then(...args)));
      });

      const letClose = async (): Promise<void> => {
        flushed.wake();
        await Promise.allSettled([pool?.promise, stopping]);
      };
      kit.addStep({
        name: 'graphile-worker finish',
        ...SEQUENCE.workOfFlush,
        quiet: true,
        run: () => (work.running().length === 0 ? letClose() : flushed.wake()),
      });
      kit.patch(runner, 'stop', (proceed, args) => {
        flushed.wake();
        if (!hasReleased) return proceed(...args);
        // After the package's own signal handler, version 0.15 still needs a `stop()`. Later versions have
        // stopped by then, so the rejection is ignored.
        return letClose()
          .then(() => proceed(...args).catch(ignore))
          .then(() => runner.promise.then(ignore, ignore));
      });
    });
  },
});
