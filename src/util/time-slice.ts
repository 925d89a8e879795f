import { nextTurn, systemClock } from './clock.js';

const SLICE_MS = 4;
/**
 * Reading the clock costs more than a trivial task. So when two readings are less than this far apart, the
 * next `MAX_SKIPS` calls of `pause()` do not read the clock.
 */
const QUICK_MS = 0.05;
const MAX_SKIPS = 7;

/** Keeps a long run of work that needs no I/O from starving signals, timers and sockets. */
export class TimeSlice {
  /** When `pause()` last read the clock. The latest few calls may have skipped the reading. */
  #now = 0;
  #startedAt = 0;
  #skips = 0;
  /** Set from the first piece of work until the event loop has turned. */
  #turn?: Promise<void>;

  /** Call this before each piece of work. If the time slice is used up, it returns a promise to await first. */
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
