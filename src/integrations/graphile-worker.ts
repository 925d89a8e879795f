import type { EventEmitter } from 'node:events';
import { SEQUENCE } from '../lifecycle/sequence.js';
import { nextTurn } from '../util/clock.js';
import { hasMethods, peek } from '../util/shape.js';
import { ignore, Waiters } from '../util/waiters.js';
import { defineIntegration } from './integration.js';

interface Worker {
  readonly workerId: string;
  readonly promise?: Promise<unknown>;
  /** Resolves when its job is done. */
  release(): Promise<unknown>;
}

/** What `run()` gives. */
interface Runner {
  readonly events: EventEmitter;
  readonly promise: Promise<unknown>;
  /** Waits for the jobs, and closes the pool. It rejects the second time. */
  stop(...args: unknown[]): Promise<void>;
}

const IDLE = { nudge: () => false, getActiveJob: () => null };

const isRunner = (runner: object): boolean =>
  hasMethods(runner, ['stop', 'addJob']) &&
  hasMethods(peek(runner, 'promise'), ['then']) &&
  hasMethods(peek(runner, 'events'), ['on']);

/**
 * The runner stops at the trigger, by our call or by its own signal handler, and finishes its jobs.
 * It would then close the pool that `addJob()` needs, so one more "worker" keeps it waiting until
 * the rest of the application has drained.
 */
export const graphileWorker = defineIntegration({
  option: 'graphileWorker',
  package: 'graphile-worker',
  versions: '0.16 and 0.18',
  setUp(kit) {
    kit.onHeld<Runner>(isRunner, (runner) => {
      const stop = runner.stop.bind(runner);
      const flushed = new Waiters();
      const ended = runner.promise.then(ignore, ignore);
      let hasBegun = false;
      let stopping: Promise<unknown> | undefined;

      const { work } = kit.addSource({
        name: 'graphile-worker',
        async stop() {
          // Its own signal handler comes right after ours.
          await nextTurn();
          if (!hasBegun) stopping = stop().catch(ignore);
          await nextTurn();
          if (!hasBegun) await stopping;
        },
      });
      runner.events.on('pool:gracefulShutdown', ({ pool }: { pool?: { _workers?: Worker[] } }) => {
        if (!kit.isStopping || !kit.isOn || !Array.isArray(pool?._workers)) return;
        hasBegun = true;
        for (const { promise } of pool._workers) work.watch('job', promise);
        const released = flushed.wait();
        pool._workers.push({ workerId: 'nestjs-predestroy', release: () => released, ...IDLE });
      });

      const finish = async (): Promise<void> => {
        flushed.wake();
        await Promise.all([stopping, ended]);
      };
      kit.registry.addStep({
        name: 'graphile-worker finish',
        ...SEQUENCE.workOfFlush,
        quiet: true,
        run: () => (hasBegun && work.running().length === 0 ? finish() : flushed.wake()),
      });
      kit.patch(runner, 'stop', (proceed, args) => (hasBegun ? finish() : proceed(...args)));
    });
  },
});
