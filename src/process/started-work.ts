// Tells whether another package's or the user's process listener is still working, even though the listener
// has returned no promise, as in `() => setTimeout(close, 4000)` or `() => void sdk.shutdown()`.
import { createHook } from 'node:async_hooks';

/**
 * A timer, socket or child process, as an async hook sees it. When an HTTP agent reuses a socket, that socket
 * is in `handle`.
 */
interface Resource {
  readonly handle?: Resource;
  /** The delay of a timer. */
  readonly _idleTimeout?: number;
  hasRef?(): boolean;
}

/**
 * The code that starts the work: in practice a `ListenerCall`. A timer whose delay is `timeoutMs` or more is
 * not counted, because it cannot fire in time to matter and is usually a watchdog.
 */
type Starter = { readonly timeoutMs: number };

/** Records which promises, timers, sockets and file operations each starter has begun. */
export class StartedWork {
  /**
   * The pending work, by async ID. The map holds no reference to a promise, so that the garbage collector can
   * take a promise that will never settle.
   */
  readonly #pending = new Map<number, { starter: Starter; handle?: Resource }>();
  /** This async hook slows every promise down, so enable it only for a shutdown. */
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

  /** Whether any work of `starter` is pending. As in Node, a timer or socket does not count after `unref()`. */
  hasPending(starter: Starter): boolean {
    for (const work of this.#pending.values()) {
      if (work.starter === starter && (!work.handle || work.handle.hasRef!())) return true;
    }
    return false;
  }
}
