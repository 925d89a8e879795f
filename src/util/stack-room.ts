// A stack trace keeps `Error.stackTraceLimit` frames, by default ten. While a wrapper of ours is on
// the stack that limit is higher, so that its frames push none of the application's out.

/** Raises the limit, unless stack traces are off. Gives what `giveRoomBack()` needs. */
export function makeRoom(frames: number): number {
  const limit = Error.stackTraceLimit;
  if (limit > 0) setLimit(limit + frames);
  return limit;
}

/** A limit that the wrapped code has set itself stays. */
export function giveRoomBack(frames: number, limit: number): void {
  if (limit > 0 && Error.stackTraceLimit === limit + frames) setLimit(limit);
}

function setLimit(limit: number): void {
  try {
    Error.stackTraceLimit = limit;
  } catch {
    // `Error` is frozen.
  }
}
