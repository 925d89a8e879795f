import type { Clock } from '../../util/clock.js';

/** Adds up the time of several waits. Time in which they overlap counts once. */
export class Stopwatch {
  readonly #clock: Clock;
  #totalMs = 0;
  #waits = 0;
  #since = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get ms(): number {
    return this.#totalMs + (this.#waits > 0 ? this.#clock.now() - this.#since : 0);
  }

  /** Runs until `wait` has resolved. */
  async time(wait: Promise<void>): Promise<void> {
    if (this.#waits++ === 0) this.#since = this.#clock.now();
    await wait;
    if (--this.#waits === 0) this.#totalMs += this.#clock.now() - this.#since;
  }
}
