// Tells whether a listener of other code is still at work when it has returned no promise, as in
// `() => setTimeout(close, 4000)` or `() => void sdk.shutdown()`.
import { createHook } from 'node:async_hooks';

/** A timer, a socket or a child process. A socket that an HTTP agent uses again is in `handle`. */
interface Resource {
  readonly handle?: Resource;
  /** The delay of a timer. */
  readonly _idleTimeout?: number;
  hasRef?(): boolean;
}

/** A timer whose delay is its `timeoutMs` or more cannot fire in time to matter, and is usually a watchdog. */
type Starter = { readonly timeoutMs: number };

/** The promises, timers, sockets and file operations that each of some starters has begun. */
export class StartedWork {
  /** By async ID. It holds no promise, so that the garbage collector can take one that will never settle. */
  readonly #pending = new Map<number, { starter: Starter; handle?: Resource }>();
  /** It slows every promise down, so it is to be enabled only for a shutdown. */
  readonly hook;

  /** @param current Gives the starter whose code is running now. */
  constructor(current: () => Starter | undefined) {
    const end = (id: number): void => void this.#pending.delete(id);
    const init = (id: number, type: string, _: number, resource: Resource): void => {
      const starter = current();
      const handle = resource.handle ?? resource;
      if (!starter || (handle._idleTimeout ?? 0) >= starter.timeoutMs) return;
      if (type === 'PROMISE' || type === 'FSREQCALLBACK') this.#pending.set(id, { starter });
      else if (handle.hasRef) this.#pending.set(id, { starter, handle });
    };
    this.hook = createHook({ init, promiseResolve: end, destroy: end });
  }

  /** Whether any of its work is pending. As for Node itself, a timer or a socket does not count after `unref()`. */
  hasPending(starter: Starter): boolean {
    for (const work of this.#pending.values()) {
      if (work.starter === starter && (!work.handle || work.handle.hasRef!())) return true;
    }
    return false;
  }
}
