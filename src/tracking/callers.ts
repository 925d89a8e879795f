// Other code's signal or crash listener may reach `app.close()` through `async` methods of providers. Those
// calls await the shutdown, so the shutdown must not wait for them. This file records the calls that a
// listener has led to, and process/listener-calls.ts stops counting them when `app.close()` is called.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Call, InFlight } from './in-flight.js';

/** The listener, and the calls of providers, that have led to the running code. */
interface Callers {
  readonly listener: object;
  /**
   * For each counted call between the listener and the running code, a function that stops counting that
   * call.
   */
  readonly leaves: readonly (() => void)[];
}

/**
 * The listener calls that are being followed. Every counted call checks the size of this set, which is
 * quicker than reading `callers`.
 */
export const followedListeners = new Set<object>();

/**
 * An AsyncLocalStorage slows every promise down on Node 20 and 22, so this storage is enabled only while a
 * listener is followed.
 */
export const callers = new AsyncLocalStorage<Callers | undefined>();

/** Makes the counted `call` by calling `run`. If a listener has led to the call, records it in `callers`. */
export function noteCaller(calls: InFlight, call: Call, run: () => unknown): unknown {
  const outer = callers.getStore();
  // From Node 24 on, code keeps its store when the storage is disabled.
  if (!outer || !followedListeners.has(outer.listener)) return run();
  return callers.run({ ...outer, leaves: [...outer.leaves, () => calls.leave(call)] }, run);
}
