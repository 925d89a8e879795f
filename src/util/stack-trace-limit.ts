// A stack trace keeps `Error.stackTraceLimit` frames, by default ten. While our wrappers are on the stack,
// the limit is raised, so that their frames do not push the application's frames out of a trace.
//
// Wrapped code may save the raised limit, and put it back after our wrapper has returned. So the value itself
// records by how much we have raised it, in its fractional part, which V8 ignores. For example, 10 raised by
// 3 is 13 + 3 × UNIT. Whenever such a value comes back, the application's own limit can be worked out from
// it.

/** A power of two, so that the arithmetic is exact. */
const UNIT = 2 ** -20;

// Storing the first fraction in a field that has held only integers makes V8 turn `Error` into a slow
// dictionary. That does not happen once the field has held a non-number, so it is set to `undefined` and
// back.
for (const limit of [undefined, Error.stackTraceLimit])
  Reflect.set(Error, 'stackTraceLimit', limit);

/** How many frames of our wrappers are on the stack. */
let ourFrames = 0;

/** Raises the limit by `frames`. Pass the result to `restoreStackTraceLimit()` to undo that. */
export function raiseStackTraceLimit(frames: number): number {
  restoreStackTraceLimit(ourFrames + frames);
  return ourFrames - frames;
}

/** Sets the limit to the application's own limit plus `frames`. */
export function restoreStackTraceLimit(frames = ourFrames): void {
  ourFrames = frames;
  const limit = Error.stackTraceLimit;
  const whole = Math.floor(limit);
  const own = whole - (limit - whole) / UNIT;
  // A limit of 0 means no stack traces, and a huge one needs no raising.
  const wanted = own === 0 ? 0 : own + frames * (1 + UNIT);
  try {
    if (own >= 0 && own < 1 / UNIT && wanted !== limit) Error.stackTraceLimit = wanted;
  } catch {
    // `Error` is frozen.
  }
}
