import { formatMs, listNames } from '../util/text.js';

/** What work rejects with when a shutdown refuses or drops it. */
export class ShuttingDownError extends Error {
  override readonly name = 'ShuttingDownError';
}

/** The error of a step that has reached its time limit. It is also the `reason` of the step's signal. */
export class StepTimeoutError extends Error {
  override readonly name = 'StepTimeoutError';

  /**
   * @param pending What the step was still waiting for.
   * @param limit Which limit the step has reached: its `own` timeout, the time that the `deadline` allows, or
   * a `fixed` limit that no option changes.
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
