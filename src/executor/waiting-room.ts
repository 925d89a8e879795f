import { nextTurn } from '../util/clock.js';

/**
 * Callers waiting for room in a queue. It lets in no more than fit, so that each of them can submit.
 * A place that its caller has not used a turn later goes to the next.
 */
export class WaitingRoom {
  readonly #free: () => number;
  /** Those before `#first` have been let in. Taking from the front of an array or a Set is not linear. */
  #waiters: ((outcome?: Promise<never>) => void)[] = [];
  #first = 0;
  #promised = 0;
  #expiring = false;

  constructor(free: () => number) {
    this.#free = free;
  }

  wait(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiters.push(resolve);
      this.admit();
    });
  }

  /** A place was taken. */
  taken(): void {
    if (this.#promised > 0) this.#promised--;
  }

  /** Places may have come free. */
  admit(): void {
    if (this.#waiters.length === 0) return;
    while (this.#first < this.#waiters.length && this.#free() > this.#promised) {
      this.#promised++;
      this.#waiters[this.#first++]!();
    }
    if (this.#first * 2 > this.#waiters.length) this.#dropAdmitted();
    if (this.#promised > 0 && !this.#expiring) void this.#expire();
  }

  refuseAll(error: Error): void {
    this.#dropAdmitted();
    for (const waiter of this.#waiters.splice(0)) waiter(Promise.reject(error));
  }

  #dropAdmitted(): void {
    this.#waiters = this.#waiters.slice(this.#first);
    this.#first = 0;
  }

  async #expire(): Promise<void> {
    this.#expiring = true;
    await nextTurn();
    this.#expiring = false;
    this.#promised = 0;
    this.admit();
  }
}
