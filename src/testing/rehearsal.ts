import type { INestApplicationContext } from '@nestjs/common';
import { PHASES } from '../core/phase.js';
import { oneOf } from '../util/option-checks.js';
import { Waiters } from '../util/waiters.js';
import { ShutdownService, type Phase, type ShutdownReason, type ShutdownReport } from '../index.js';

/** A test's control over the shutdown of one application. */
export interface ShutdownRehearsal {
  /** Runs the shutdown until `phase` is about to begin. The deadline stands still while it is paused. */
  pauseAt(phase: Phase | `${Phase}`): Promise<void>;
  /** Runs the shutdown to its end. */
  finish(): Promise<ShutdownReport>;
}

const checkKind = oneOf(['signal', 'close', 'manual', 'restart', 'crash', 'disconnect', 'idle']);

/**
 * Takes control of the shutdown of `app`: from now on `shutdown()`, `restart()` and a failed worker
 * do not end the process. `reason` is used unless the application has begun to shut down by itself.
 *
 * @example
 * const rehearsal = rehearseShutdown(app);
 * await rehearsal.pauseAt(Phase.Close);
 * assertClean(await rehearsal.finish());
 */
export function rehearseShutdown(
  app: Pick<INestApplicationContext, 'get'>,
  reason: ShutdownReason = { kind: 'signal', signal: 'SIGTERM' },
): ShutdownRehearsal {
  checkKind(reason?.kind, 'rehearseShutdown(): reason.kind');
  const { currentRun } = app.get(ShutdownService).host;
  const arrival = new Waiters();
  const resumption = new Waiters();
  let target: Phase | undefined;
  let pausedAt: Phase | undefined;

  currentRun().rehearsal = {
    hold(phase) {
      if (phase !== target) return undefined;
      pausedAt = phase;
      arrival.wake();
      return resumption.wait();
    },
    release: () => runTo(undefined),
  };

  function runTo(phase: Phase | undefined): void {
    target = phase;
    pausedAt = undefined;
    resumption.wake();
  }

  return {
    async pauseAt(name) {
      const phase = oneOf(PHASES)(name, 'pauseAt(): the phase');
      if (phase === pausedAt) return;
      if (currentRun().signals.hasFired(phase))
        throw new Error(`pauseAt(): ${phase} has already begun.`);
      const arrived = arrival.wait();
      runTo(phase);
      currentRun().begin(reason);
      await arrived;
    },
    async finish() {
      const run = currentRun();
      run.begin(reason);
      await run.close();
      return run.shutdown!.report!;
    },
  };
}
