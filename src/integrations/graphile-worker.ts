import type { EventEmitter } from 'node:events';
import { SEQUENCE } from '../core/sequence.js';
import { nextTurn } from '../util/clock.js';
import { hasMethods, peek } from '../util/shape.js';
import { ignore, Waiters } from '../util/waiters.js';
import { defineIntegration } from './integration.js';

/** A worker, or the pool of all, which waits for its workers through `Promise.allSettled()`. */
interface Stoppable {
  /** Settles when it has stopped, and its jobs are done. */
  readonly promise: Promise<unknown>;
}

/** What `run()` gives. */
interface Runner {
  readonly events: Pick<EventEmitter, 'on'>;
  readonly promise: Pick<Promise<unknown>, 'then'>;
  /** Waits for the jobs, and closes the connections. It rejects the second time. */
  stop(...args: unknown[]): Promise<void>;
}

const isRunner = (runner: object): boolean =>
  hasMethods(runner, ['stop', 'addJob']) && hasMethods(peek(runner, 'promise'), ['then']);

/**
 * The runner stops at the trigger, by our call or by its own signal handler, and finishes its jobs.
 * It would then close the connections that `addJob()` needs, so it hears that its workers have ended
 * only when the rest of the application has drained.
 *
 * Its jobs' `abortSignal` is left to the package, which fires it after `gracefulShutdownAbortTimeout`.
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
      let hasReleased = false;
      let stopping: Promise<unknown> | undefined;

      const { work } = kit.addSource({
        name: 'graphile-worker',
        async stop() {
          // Its own signal handler comes right after ours.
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
        // After its own signal handler, 0.15 is still to be stopped. Later versions have stopped by then.
        return letClose()
          .then(() => proceed(...args).catch(ignore))
          .then(() => runner.promise.then(ignore, ignore));
      });
    });
  },
});
