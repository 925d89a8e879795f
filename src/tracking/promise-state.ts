import { inspect } from 'node:util';

/** Part of the state of `util.inspect()`, which is `this` in `stylize()` on Node 20 to 24. */
interface Printer {
  readonly seen?: { includes(value: unknown): boolean };
}

// No closure may hold the promise that is being read. V8 keeps a function alive while it optimizes it, so a
// garbage collection in that time would not take a promise that nothing can settle.
let inspected: object | undefined;
let wasPending = false;

const isOtherObject = (value: unknown): boolean => value !== inspected;

function stylize(this: Printer | undefined, text: string): string {
  if (text === 'null' && this?.seen) this.seen.includes = isOtherObject;
  wasPending ||= text === '<pending>';
  return '';
}

/** All are given, because the application may have changed `inspect.defaultOptions`. */
const OPTIONS = {
  stylize,
  colors: false,
  customInspect: false,
  depth: 1,
  getters: false,
  maxArrayLength: 2,
  maxStringLength: 0,
  // Otherwise `inspect()` filters the promise's symbols with a closure of its own that holds the promise.
  showHidden: true,
  showProxy: true,
};

/**
 * Reads a promise's state as a debugger does, since any `then()` would mark its rejection as handled.
 *
 * Only `util.inspect()` can read that state, but it would go on to list the keys of the promise's value and
 * run the value's getters. To prevent that, `inspect()` is first given a `null` to print. When `stylize()` is
 * called for the `null`, it makes `inspect()` believe that it has already seen every object but the promise.
 * The value is then printed as `[Circular]`, and is never read.
 */
export function isPending(promise: object): boolean {
  inspected = promise;
  wasPending = false;
  inspect([null, promise], OPTIONS);
  inspected = undefined;
  return wasPending;
}
