import type { Log } from '../core/log.js';
import type { Call } from '../tracking/in-flight.js';
import { backOff } from '../util/back-off.js';
import { pause } from '../util/clock.js';
import { formatMs, messageOf } from '../util/text.js';
import type { Assignment, Claim } from './assignment.js';
import type { KafkaRecord, PumpSettings } from './options.js';

/** The parts of the pump that a delivery uses. */
export interface DeliveryHost {
  readonly settings: PumpSettings;
  readonly assignment: Assignment;
  readonly log: Log;
  /** Fires when the pending messages have finished, or the shutdown has no more time for them. */
  readonly closing: AbortSignal;
  fail(what: string, cause: unknown): void;
  /** Is called once for each delivery. A message that has not finished will be read again. */
  settle(delivery: Delivery, isFinished: boolean): void;
}

/** Whether the message was handled, or the handler's error. */
type Outcome = boolean | { error: unknown };

/**
 * One message on its way to the handler. Confluent's client makes every promise slow with its
 * AsyncLocalStorage, so a message that succeeds at once needs as few of them as can be.
 */
export class Delivery {
  constructor(
    private readonly host: DeliveryHost,
    readonly claim: Claim,
    readonly record: KafkaRecord,
    readonly lane: string | undefined,
    /** What a shutdown names and waits for. Its subject is the message's offset. */
    readonly call: Call<bigint>,
  ) {}

  get #isWanted(): boolean {
    return !this.claim.isLost && !this.host.closing.aborted;
  }

  /** Runs the handler as a task of the executor. Only an executor that has been shut down rejects that task. */
  start(attempt = 1): void {
    const { executor, handler } = this.host.settings;
    // The executor makes a signal for each task that declares one, which costs as much as all the rest.
    const task =
      handler.length > 1
        ? (signal: AbortSignal) => this.#handle(signal)
        : (...args: [AbortSignal]) => this.#handle(args[0]);
    executor.submitWhenFree(task, { name: this.call.name }).then(
      (outcome) =>
        typeof outcome === 'boolean'
          ? this.host.settle(this, outcome)
          : this.#retry(outcome.error, attempt).catch((error: unknown) => this.#fail(error)),
      (error: unknown) => this.#fail(error),
    );
  }

  async #handle(signal: AbortSignal): Promise<Outcome> {
    const { assignment, settings } = this.host;
    // During a rebalance it is unclear who will get the partition.
    if (assignment.rebalance) await assignment.rebalance;
    if (!this.#isWanted) return false;
    try {
      await settings.handler.call(undefined, this.record, signal);
      return true;
    } catch (error) {
      if (signal.aborted) throw error;
      return { error };
    }
  }

  /** Tries again after a back-off, or calls `onDeadLetter`. Rejects if the message has failed for good. */
  async #retry(error: unknown, retry: number): Promise<void> {
    const { settings, log, closing } = this.host;
    const failure = `${settings.name}: ${this.call.name} failed: ${messageOf(error)}`;
    if (!this.#isWanted) return this.host.settle(this, false);
    if (retry > settings.retries) {
      if (!settings.onDeadLetter) throw error;
      log.error(`${failure}; it goes to onDeadLetter`, error);
      await settings.onDeadLetter(this.record, error);
      return this.host.settle(this, true);
    }
    const waitMs = backOff(retry);
    log.warn(`${failure}; retry ${retry} of ${settings.retries} in ${formatMs(waitMs)}`);
    await pause(waitMs, closing);
    this.start(retry + 1);
  }

  #fail(error: unknown): void {
    if (this.#isWanted) this.host.fail(`${this.call.name} failed and stays uncommitted`, error);
    this.host.settle(this, false);
  }
}
