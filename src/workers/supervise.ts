import { backOff } from '../util/back-off.js';
import { pause, type Clock } from '../util/clock.js';
import { isAbort } from '../util/waiters.js';

/** A worker that has run this long counts as healthy: if it then fails, the count of retries starts again. */
const HEALTHY_MS = 60_000;

export interface Supervision {
  /** Tells the worker to stop. */
  readonly signal: AbortSignal;
  readonly maxRetries: number;
  readonly clock: Clock;
  onRetry(error: unknown, retry: number, waitMs: number): void;
}

/**
 * Runs a worker until it returns or is stopped, and calls it again after a failure. Rejects with the worker's
 * error when the retries are used up, or if the worker fails after its signal with anything but an abort
 * error.
 */
export async function supervise(worker: () => unknown, supervision: Supervision): Promise<void> {
  const { signal, maxRetries, clock } = supervision;
  for (let retry = 1; !signal.aborted; retry++) {
    const startedAt = clock.now();
    try {
      await worker();
      return;
    } catch (error) {
      if (signal.aborted && isAbort(error)) return;
      if (clock.now() - startedAt >= HEALTHY_MS) retry = 1;
      if (signal.aborted || retry > maxRetries) throw error;
      const waitMs = backOff(retry);
      supervision.onRetry(error, retry, waitMs);
      await pause(waitMs, signal, clock);
    }
  }
}
