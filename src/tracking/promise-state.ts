import { inspect } from 'node:util';

/** Part of the state of `util.inspect()`, which is `this` in `stylize()` on Node 20 to 24. */
interface Printer {
  readonly seen?: { includes(value: unknown): boolean };
}

/**
 * Reads a promise's state as a debugger does, since any `then()` would mark its rejection as handled.
 *
 * Only `util.inspect()` can tell, and it would go on to list the keys of the promise's value and run
 * its getters. So it is first given a `null` to print, at which moment it is told that it has seen
 * every other object already. The value then stands as `[Circular]`, and is never looked at.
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
