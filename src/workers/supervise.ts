import { backOff } from '../util/back-off.js';
import { pause, type Clock } from '../util/clock.js';
import { isAbort } from '../util/waiters.js';

/** A run that lasts this long is healthy: a failure after it counts as the first. */
const HEALTHY_MS = 60_000;

export interface Supervision {
  /** Tells the worker to stop. */
  readonly signal: AbortSignal;
  readonly maxRetries: number;
  readonly clock: Clock;
  onRetry(error: unknown, retry: number, waitMs: number): void;
}

/**
 * Runs a worker, again after a failure, until it returns or stops. Rejects with its error when the
 * retries are used up, or when it fails after its signal with anything but an abort.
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
