// A listener of other code may reach `app.close()` through `async` methods of providers. Those calls
// await the shutdown, which must therefore not wait for them.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Call, InFlight } from './in-flight.js';

/** What has led to the running code. */
interface Callers {
  readonly listener: object;
  /** For each counted call between the listener and that code, what stops counting it. */
  readonly leaves: readonly (() => void)[];
}

/** The calls of listeners that are followed. Every counted call looks at its size, which is quicker than at `callers`. */
export const followedListeners = new Set<object>();

/** An AsyncLocalStorage slows every promise down on Node 20 and 22, so it is on only while a listener is followed. */
export const callers = new AsyncLocalStorage<Callers | undefined>();

/** Makes a counted call, and notes it if a listener has led to it. */
export function noteCaller(calls: InFlight, call: Call, run: () => unknown): unknown {
  const outer = callers.getStore();
  // From Node 24 on, code keeps its store when the storage is disabled.
  if (!outer || !followedListeners.has(outer.listener)) return run();
  return callers.run({ ...outer, leaves: [...outer.leaves, () => calls.leave(call)] }, run);
}
