import { nextTurn } from '../util/clock.js';

/**
 * The callers of `waitForRoom()` that wait for a place in an executor. No more are let in than there are free
 * places, so that each of them can submit a task. A place is reserved for its caller for one turn of the
 * event loop. If it is unused by then, it goes to the next caller.
 */
export class WaitingRoom {
  readonly #freePlaces: () => number;
  /**
   * The waiters before the index `#first` have been let in. They are removed in batches, since taking entries
   * one by one from the front of an array or a Set takes more than linear time in all.
   */
  #waiters: ((outcome?: Promise<never>) => void)[] = [];
  #first = 0;
  #reserved = 0;
  #expiring = false;

  constructor(freePlaces: () => number) {
    this.#freePlaces = freePlaces;
  }

  get hasReservations(): boolean {
    return this.#reserved > 0;
  }

  wait(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiters.push(resolve);
      this.admit();
    });
  }

  /** To be called when the executor accepts a task. The task uses up a reservation, if there is one. */
  taken(): void {
    if (this.#reserved > 0) this.#reserved--;
  }

  /** Lets in as many waiters as fit. To be called whenever a place may have come free. */
  admit(): void {
    if (this.#waiters.length === 0) return;
    while (this.#first < this.#waiters.length && this.#freePlaces() > this.#reserved) {
      this.#reserved++;
      this.#waiters[this.#first++]!();
    }
    if (this.#first * 2 > this.#waiters.length) this.#dropAdmitted();
    if (this.#reserved > 0 && !this.#expiring) void this.#expireReservations();
  }

  refuseAll(error: Error): void {
    this.#dropAdmitted();
    for (const waiter of this.#waiters.splice(0)) waiter(Promise.reject(error));
  }

  #dropAdmitted(): void {
    this.#waiters = this.#waiters.slice(this.#first);
    this.#first = 0;
  }

  async #expireReservations(): Promise<void> {
    this.#expiring = true;
    await nextTurn();
    this.#expiring = false;
    this.#reserved = 0;
    this.admit();
  }
}
