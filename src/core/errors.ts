import { ServiceUnavailableException } from '@nestjs/common';
import { formatMs, listNames } from '../util/text.js';

/**
 * An error that answers a request with 503, in Nest's exception filter and in any that knows `HttpException`.
 * The response has Nest's general text, since `message` is meant for the developer.
 */
export class UnavailableError extends ServiceUnavailableException {
  constructor(message = '', options?: ErrorOptions) {
    super(undefined, { ...options, description: 'Service Unavailable' });
    this.message = message;
  }
}

/** What work rejects with when a shutdown refuses or drops it. A request that throws it gets a 503. */
export class ShuttingDownError extends UnavailableError {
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
