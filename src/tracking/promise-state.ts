import { inspect } from 'node:util';

/** Part of the state of `util.inspect()`, which is `this` in `stylize()` on Node 20 to 24. */
interface Printer {
  readonly seen?: { includes(value: unknown): boolean };
}

/**
 * Reads a promise's state as a debugger does, since any `then()` would mark its rejection as handled.
 *
 * Only `util.inspect()` can read that state, but it would go on to list the keys of the promise's value and
 * run the value's getters. To prevent that, `inspect()` is first given a `null` to print. When `stylize()` is
 * called for the `null`, it makes `inspect()` believe that it has already seen every object but the promise.
 * The value is then printed as `[Circular]`, and is never read.
 */
export function isPending(promise: object): boolean {
  let result = false;
  function stylize(this: Printer | undefined, text: string): string {
    if (text === 'null' && this?.seen) this.seen.includes = (value) => value !== promise;
    result ||= text === '<pending>';
    return '';
  }
  // All are given, because the application may have changed `inspect.defaultOptions`.
  const options = {
    stylize,
    colors: false,
    customInspect: false,
    depth: 1,
    getters: false,
    maxArrayLength: 2,
    maxStringLength: 0,
    showHidden: false,
    showProxy: true,
  };
  inspect([null, promise], options);
  return result;
}
