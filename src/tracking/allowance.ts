import type { Clock } from '../util/clock.js';

/** Time that several waits share. Waits that overlap use it up only once. */
export class Allowance {
  readonly #clock: Clock;
  #leftMs: number;
  #waits = 0;
  #since = 0;

  constructor(ms: number, clock: Clock) {
    this.#leftMs = ms;
    this.#clock = clock;
  }

  get leftMs(): number {
    return this.#leftMs - (this.#waits > 0 ? this.#clock.now() - this.#since : 0);
  }

  /** Takes the time that `wait` lasts off what is left. */
  async spendOn<T>(wait: Promise<T>): Promise<T> {
    if (this.#waits++ === 0) this.#since = this.#clock.now();
    try {
      return await wait;
    } finally {
      if (--this.#waits === 0) this.#leftMs -= this.#clock.now() - this.#since;
    }
  }
}
