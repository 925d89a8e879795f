/**
 * Node's default for `Error.stackTraceLimit`, plus what the running calls of `withLongerStacks()` have added.
 */
let expectedLimit = 10;

/**
 * Lets stack traces have `frames` more frames until `call` returns. It is for wrappers with so many frames
 * that they would push the application's own out of a trace.
 *
 * Only Node's default is raised. A limit that the application has chosen stays as it is, also if it is set
 * during the call. And code that saves the raised limit, and restores it later, cannot make it grow and grow.
 */
export function withLongerStacks<T>(frames: number, call: () => T): T {
  const before = expectedLimit;
  if (Error.stackTraceLimit !== before) return call();
  // Unlike an assignment, this does not throw if `Error` is frozen.
  Reflect.set(Error, 'stackTraceLimit', (expectedLimit += frames));
  try {
    return call();
  } finally {
    if (Error.stackTraceLimit === expectedLimit) Reflect.set(Error, 'stackTraceLimit', before);
    expectedLimit = before;
  }
}
