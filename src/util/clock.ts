import { performance } from 'node:perf_hooks';
import timers from 'node:timers';
import { ignore } from './waiters.js';

// These are captured at load, so that a shutdown still ends in a test that has installed fake timers.
const { clearImmediate, clearTimeout, setImmediate, setTimeout } = timers;
const now = performance.now.bind(performance);

/**
 * Marks a timer that belongs to this library, or to a source that it drains. The `check` and `drill` commands
 * do not report such a timer.
 */
export const KNOWN_TIMER = Symbol.for('nestjs-predestroy.known-timer');

export function markAsKnown<T extends object>(timer: T): T {
  return Object.defineProperty(timer, KNOWN_TIMER, { value: true });
}

export interface Clock {
  now(): number;
  /** Calls back after `ms`. Returns a function that cancels the callback. */
  after(ms: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now,
  after(ms, callback) {
    // A timer takes at least 1 ms. That would add up over thousands of steps that have no time left.
    if (ms < 1) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = markAsKnown(setTimeout(callback, Math.ceil(ms)));
    return () => clearTimeout(timer);
  },
};

/** A clock whose timers do not keep the process alive. */
export const backgroundClock: Clock = {
  now,
  after(ms, callback) {
    const timer = setTimeout(callback, ms).unref();
    return () => clearTimeout(timer);
  },
};

/**
 * Whether a test has faked the global timers, so that code that sleeps on them may never wake. A tracer or
 * zone.js replaces `setTimeout` too, but its replacement still sets a real timer, and so does not count.
 */
export function hasFakeTimers(): boolean {
  const before = process.getActiveResourcesInfo().length;
  const timer = globalThis.setTimeout(ignore, 1000);
  const isReal = process.getActiveResourcesInfo().length > before;
  globalThis.clearTimeout(timer);
  // Bun lists no resources at all.
  return !isReal && !process.versions.bun;
}

/** Calls back every `ms`, without keeping the process alive. Returns a function that stops the calls. */
export function repeat(ms: number, callback: () => void): () => void {
  const timer = setTimeout(() => {
    timer.refresh();
    callback();
  }, ms).unref();
  return () => clearTimeout(timer);
}

/**
 * Calls back after each turn of the event loop, without causing a turn. Returns a function that stops the
 * calls.
 */
export function afterEachTurn(callback: () => void): () => void {
  const again = (): void => {
    immediate = setImmediate(again).unref();
    callback();
  };
  let immediate = setImmediate(again).unref();
  return () => clearImmediate(immediate);
}

/** Whether `work` settles within `ms`. Leaves no timer behind. */
export function settlesWithin(
  work: Promise<unknown>,
  ms: number,
  clock: Clock = systemClock,
): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = clock.after(ms, () => resolve(false));
    const settled = (): void => {
      cancel();
      resolve(true);
    };
    work.then(settled, settled);
  });
}

export function sleep(ms: number, clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Resolves after `ms`, or as soon as `signal` has fired. */
export function pause(ms: number, signal: AbortSignal, clock: Clock = systemClock): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const end = (): void => {
      cancel();
      signal.removeEventListener('abort', end);
      resolve();
    };
    const cancel = clock.after(ms, end);
    signal.addEventListener('abort', end);
  });
}

/** Resolves once all promise callbacks that are due have run. */
export const nextTurn = (clock: Clock = systemClock): Promise<void> => sleep(0, clock);
