import { nextTurn, systemClock } from './clock.js';

const SLICE_MS = 4;
/** Reading the clock costs more than a trivial task, so while work is that quick it is read less often. */
const QUICK_MS = 0.05;
const MAX_SKIPS = 7;

/** Keeps a long run of work that needs no I/O from starving signals, timers and sockets. */
export class TimeSlice {
  /** The time of the latest `pause()`, or of one just before it. */
  #now = 0;
  #startedAt = 0;
  #skips = 0;
  /** Set from the first piece of work until the event loop has turned. */
  #turn?: Promise<void>;

  /** To be called before each piece of work. Gives a promise to await if the slice is used up. */
  pause(): Promise<void> | undefined {
    if (this.#turn && this.#skips-- > 0) return undefined;
    const before = this.#now;
    this.#now = systemClock.now();
    if (!this.#turn) {
      this.#startedAt = this.#now;
      this.#turn = nextTurn().then(() => (this.#turn = undefined));
    }
    const isUsedUp = this.#now - this.#startedAt > SLICE_MS;
    this.#skips = !isUsedUp && this.#now - before < QUICK_MS ? MAX_SKIPS : 0;
    return isUsedUp ? this.#turn : undefined;
  }
}
