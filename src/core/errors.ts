import { formatMs, listNames } from '../util/text.js';

/** What work rejects with when a shutdown refuses or drops it. */
export class ShuttingDownError extends Error {
  override readonly name = 'ShuttingDownError';
}

/** The error of a step that reached its time limit, and the reason of its signal. */
export class StepTimeoutError extends Error {
  override readonly name = 'StepTimeoutError';

  /**
   * @param pending What the step was still waiting for.
   * @param limit Which limit it has reached: its `own` timeout, what the `deadline` allows, or one that is `fixed`.
   */
  constructor(
    limitMs: number,
    readonly pending: readonly string[],
    readonly limit: 'own' | 'deadline' | 'fixed',
  ) {
    const ended = limitMs > 0 ? `timed out after ${formatMs(limitMs)}` : 'was given up at once';
    super(pending.length > 0 ? `${ended}, waiting for ${listNames(pending)}` : ended);
  }
}
