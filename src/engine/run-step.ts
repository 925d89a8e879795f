import { settlesWithin, type Clock } from './clock.js';
import { StepTimeoutError } from './errors.js';
import type { ShutdownReason } from './reason.js';
import type { StepReport } from './report.js';
import type { Step } from './step.js';

export interface Outcome extends Pick<StepReport, 'status' | 'error'> {
  /** Set if the step's signal has fired. Settles when the step has unwound, if it ever does. */
  readonly unwinding?: Promise<unknown>;
}

/** Runs a step until it ends, or until `limit` or its own timeout fires its signal. Never rejects. */
export async function runStep(
  step: Step,
  reason: ShutdownReason,
  limit: number,
  clock: Clock,
): Promise<Outcome> {
  const controller = new AbortController();
  const context = {
    // Node builds the signal on first use, which most hooks spare it.
    get signal() {
      return controller.signal;
    },
    reason,
  };
  const work = (async () => step.run(context))().then(
    (): Outcome => ({ status: 'ok' }),
    (error: unknown): Outcome => ({ status: 'failed', error }),
  );

  let allowed = Math.min(step.timeout ?? limit, limit);
  if (await settlesWithin(work, allowed, clock)) return work;
  if (allowed < limit && step.pending?.().length === 0) {
    if (await settlesWithin(work, limit - allowed, clock)) return work;
    allowed = limit;
  }

  const pending = step.pending?.();
  const error = new StepTimeoutError(allowed, pending ?? []);
  controller.abort(error);
  return pending?.length === 0
    ? { status: 'ok', unwinding: work }
    : { status: 'timed-out', error, unwinding: work };
}
