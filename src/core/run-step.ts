import { once } from 'node:events';
import type { ShutdownReason } from '../process/reason.js';
import { settlesWithin, type Clock } from '../util/clock.js';
import { StepTimeoutError } from './errors.js';
import type { StepReport } from './report/report.js';
import type { Step } from './step.js';

/** Any timer may fire this much too late, so a smaller delay is no sign of a blocked event loop. */
const TIMER_SLACK_MS = 25;
/** The extra time that a step gets if its limit has passed while other steps blocked the event loop. */
const MAX_REFUND_MS = 50;

export interface StepOutcome extends Pick<StepReport, 'status' | 'error'> {
  /** Set if the step's signal has fired. Settles when the step has unwound, if it ever does. */
  readonly unwinding?: Promise<StepOutcome>;
}

/** What `runStep()` needs from the engine. */
export interface StepHost {
  readonly reason: ShutdownReason;
  /** The time that the deadline allows. */
  readonly limit: number;
  readonly clock: Clock;
  /**
   * The total time for which the steps' `run()` calls have blocked the event loop. Each step adds its own.
   */
  readonly blocked: { ms: number };
  /** The step's `pending()` and `abort()`, wrapped so that they cannot throw. */
  pending(): readonly string[] | undefined;
  abort(reason: unknown): void;
  /** How much longer the step may run, once it has reached `limit`. */
  extraMs(): number;
}

/** Runs a step until it ends, or until a limit fires its signal. Never rejects. */
export async function runStep(step: Step, host: StepHost): Promise<StepOutcome> {
  const { reason, limit, clock, blocked } = host;
  let allowed = Math.min(step.timeout ?? limit, limit);
  const controller = new AbortController();
  const context = {
    // A getter, because Node builds the signal on first use, and most hooks never use it.
    get signal() {
      return controller.signal;
    },
    reason,
  };
  const [startedAt, blockedBefore] = [clock.now(), blocked.ms];
  const work = (async () => step.run(context))().then(
    (): StepOutcome => ({ status: 'ok' }),
    (error: unknown): StepOutcome => ({
      status: error instanceof StepTimeoutError ? 'timed-out' : 'failed',
      error,
    }),
  );
  const ownCallMs = clock.now() - startedAt;
  blocked.ms += ownCallMs;
  const blockedByOthers = (): number => blocked.ms - blockedBefore - ownCallMs;
  const endsWithin = (ms: number): Promise<boolean> =>
    settlesWithin(work, startedAt + ms - clock.now(), clock);

  const timeoutError = (pending: readonly string[] = []): StepTimeoutError => {
    const own = step.isTimeoutFixed ? 'fixed' : 'own';
    return new StepTimeoutError(allowed, pending, allowed < limit ? own : 'deadline');
  };

  let hasEnded = await endsWithin(allowed);
  if (!hasEnded && blockedByOthers() > TIMER_SLACK_MS)
    hasEnded = await settlesWithin(work, MAX_REFUND_MS, clock);
  const hasReturned = hasEnded || (step.isHook && host.pending()?.length === 0);
  // No timer can fire while a hook blocks the event loop, so only the clock shows that the hook overran.
  if (
    step.isHook &&
    hasReturned &&
    clock.now() - startedAt - blockedByOthers() > allowed + TIMER_SLACK_MS + MAX_REFUND_MS
  ) {
    return { status: 'timed-out', error: timeoutError() };
  }
  if (hasEnded) return work;
  // A step's own timeout does not count while it has nothing pending, and only waits for other steps.
  if (allowed < limit && host.pending()?.length === 0) {
    if (await endsWithin(limit)) return work;
    allowed = limit;
  }
  const extraMs = allowed === limit ? host.extraMs() : 0;
  if (extraMs > 0 && (await settlesWithin(work, extraMs, clock))) return work;
  allowed += extraMs;

  const pending = host.pending();
  const error = timeoutError(pending);
  controller.abort(error);
  host.abort(error);
  return pending?.length === 0
    ? { status: 'ok', unwinding: work }
    : { status: 'timed-out', error, unwinding: work };
}

/**
 * A copy of `step` that ends after `leftMs()`, which is read as the step begins. It gets no time to unwind.
 */
export function endingWithin(leftMs: () => number, step: Step): Step {
  return {
    ...step,
    isTimeoutFixed: true,
    get timeout() {
      return Math.max(leftMs(), 0);
    },
    run: (context) => Promise.race([step.run(context), once(context.signal, 'abort')]),
  };
}
