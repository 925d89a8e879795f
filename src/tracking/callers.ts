// A listener of other code may reach `app.close()` through `async` methods of providers. Those calls
// await the shutdown, which must therefore not wait for them.
import { AsyncLocalStorage } from 'node:async_hooks';

/** What has led to the running code. */
interface Callers {
  /** From Node 24 on, code keeps its store when the storage is disabled, and so must ask this. */
  readonly listener: { readonly isFollowed: boolean };
  /** For each counted call between the listener and that code, what stops counting it. */
  readonly leaves: readonly (() => void)[];
}

/** An AsyncLocalStorage slows every promise down on Node 20 and 22, so it is on only while a listener is followed. */
export const callers = new AsyncLocalStorage<Callers | undefined>();

/** Calls a counted method for a listener. `leave` stops counting that call. */
export function callFor(
  { listener, leaves }: Callers,
  leave: () => void,
  ...call: Parameters<typeof Reflect.apply>
): unknown {
  return callers.run({ listener, leaves: [...leaves, leave] }, Reflect.apply, ...call);
}
