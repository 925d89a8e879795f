import { ShuttingDownError } from '../core/errors.js';
import { InFlight } from '../tracking/in-flight.js';
import { callback } from '../util/option-checks.js';
import { ignore } from '../util/waiters.js';

/**
 * Tracks a client's outbound calls, so that the client can close with no reply lost. If the gate is a
 * provider, it closes by itself, after everything that injects it.
 *
 * @example
 * const reply = await gate.run((signal) => fetch(url, { signal }));
 */
export class CallGate {
  readonly #calls = new InFlight();
  #isClosed = false;

  /** How many calls are waiting for their reply. */
  get pending(): number {
    return this.#calls.awaited().length;
  }

  /**
   * Makes the call. Rejects with `ShuttingDownError` if the gate is closed, or if `close()` aborts the call.
   */
  run<T>(call: (signal: AbortSignal) => T | PromiseLike<T>): Promise<T> {
    const reply = new Promise<T>((resolve, reject) => {
      callback()(call, 'CallGate: the call');
      if (this.#isClosed) throw new ShuttingDownError('CallGate is closed and makes no new calls.');
      const controller = new AbortController();
      const end = this.#calls.begin(call.name || 'call', (reason) => {
        reply.catch(ignore);
        reject(reason);
        controller.abort(reason);
      });
      void (async () => call(controller.signal))().then(resolve, reject).finally(end);
    });
    return reply;
  }

  /** @internal Accepts calls again, for an application that starts again after a shutdown. */
  reopen(): void {
    this.#isClosed = false;
  }

  /** Refuses new calls, and waits for the pending ones. When `signal` fires, the pending calls are aborted. */
  async close(signal?: AbortSignal): Promise<void> {
    this.#isClosed = true;
    const cutOff = (): void => {
      const message = 'CallGate closed before the reply arrived.';
      this.#calls.abort(new ShuttingDownError(message, { cause: signal?.reason }));
      this.#calls.giveUp();
    };
    if (signal?.aborted) cutOff();
    signal?.addEventListener('abort', cutOff);
    await this.#calls.onIdle();
    signal?.removeEventListener('abort', cutOff);
  }
}
