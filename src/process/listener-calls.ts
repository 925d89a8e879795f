// Other code's signal and crash listeners usually end in `process.exit()`, which would cut the shutdown
// short. This follows each call of such a listener, through all that it awaits or schedules.
import type { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { callers, followedListeners } from '../tracking/callers.js';
import { isPending } from '../tracking/promise-state.js';
import { patch } from '../util/patch.js';
import { isKnownSignal } from './signals.js';
import { StartedWork } from './started-work.js';

/** Marks our wrappers. All copies of this library share it, or two would wrap each other's wrappers for ever. */
const ORIGINAL = Symbol.for('nestjs-predestroy.listener');

/** Node lists and removes a function by its `listener` if it has one, which is how `once()` works. */
type Listener = ((...args: unknown[]) => unknown) & { listener?: Listener; [ORIGINAL]?: Listener };

const followed = followedListeners as Set<ListenerCall>;
const started = new StartedWork(() => ListenerCall.current);

export class ListenerCall {
  #promise?: Promise<unknown>;
  #hasClosed = false;
  #hasExited = false;
  /** Whether it has sent its signal again, as one that has finished often does. That is dropped. */
  hasRaised = false;

  /**
   * @param postpones Gives whether the listener's exit is postponed. If so, `process.exit()` returns.
   * @param timeoutMs The longest that the process may still live. With 0 no exit is coming, and what the
   * listener starts is not noted.
   */
  constructor(
    readonly event: string,
    readonly postpones: (code: number) => boolean,
    readonly timeoutMs: number,
  ) {}

  /** The call whose code is running now. */
  static get current(): ListenerCall | undefined {
    const call = callers.getStore()?.listener as ListenerCall | undefined;
    return call && followed.has(call) ? call : undefined;
  }

  static get anyIsWorking(): boolean {
    return [...followed].some((call) => call.isWorking);
  }

  /** A call that is still at work after its `app.close()`. */
  static get closer(): ListenerCall | undefined {
    return [...followed].find((call) => call.#hasClosed && call.isWorking);
  }

  /**
   * Gives whether an exit is postponed. A callback of an older socket, as in `client.end(callback)`,
   * does not show whose it is. So an exit with 0 from anywhere counts as that of a signal listener.
   */
  static postponesExit(code: number): boolean {
    const mayExit = (call: ListenerCall): boolean =>
      code === 0 && isKnownSignal(call.event) && !call.#hasExited;
    const call = ListenerCall.current ?? [...followed].find(mayExit);
    // Only a listener's first exit can be postponed, so a loop around one still ends.
    if (!call || call.#hasExited) return false;
    call.#hasExited = true;
    return callers.run(undefined, call.postpones, code);
  }

  /** Whether its promise, or anything that it has started, is pending. */
  get isWorking(): boolean {
    return this.#mayGoOn && (this.#isPending || started.hasPending(this));
  }

  /** Whether the hooks wait for it: its promise is pending, and it has not called `app.close()`. */
  get holdsHooks(): boolean {
    return this.#mayGoOn && !this.#hasClosed && this.#isPending;
  }

  run(listener: () => unknown): unknown {
    patchProcess();
    followed.add(this);
    if (this.timeoutMs > 0) started.hook.enable();
    const result = callers.run({ listener: this, leaves: [] }, listener);
    if (types.isPromise(result)) this.#promise = result;
    return result;
  }

  /**
   * The listener has called `app.close()`. `begin` runs outside its context, so that an exit in a
   * hook is not taken for the listener's.
   */
  close(begin: () => void): void {
    this.#hasClosed = true;
    for (const leave of callers.getStore()!.leaves) leave();
    callers.run(undefined, begin);
  }

  /** From now on an exit in the listener's code is not postponed. */
  unfollow(): void {
    if (!followed.delete(this) || followed.size > 0) return;
    callers.disable();
    started.hook.disable();
  }

  get #mayGoOn(): boolean {
    return followed.has(this) && !this.#hasExited && !this.hasRaised;
  }

  get #isPending(): boolean {
    return this.#promise !== undefined && isPending(this.#promise);
  }
}

export function unfollowListenerCalls(): void {
  for (const call of followed) call.unfollow();
}

/**
 * Has `around` make each call of the listeners for `event`, except `ours`, which ends up first.
 * They keep their order, and `listeners()` and `off()` still know them.
 */
export function wrapListeners(
  event: string,
  around: (callListener: () => unknown, argument: unknown) => unknown,
  ours?: Listener,
): void {
  const emitter: EventEmitter = process;
  replaceListeners(event, ours, (raw) => {
    if (raw[ORIGINAL]) return raw;
    const wrapper: Listener = (...args) => {
      // Node's wrapper for `once()` tries to remove itself, and it is no longer the one in the list.
      if (raw.listener) emitter.off(event, wrapper);
      return around(() => raw.apply(process, args), args[0]);
    };
    return Object.assign(wrapper, { listener: raw.listener ?? raw, [ORIGINAL]: raw });
  });
}

export function unwrapListeners(event: string, ours?: Listener): void {
  replaceListeners(event, ours, (raw) => raw[ORIGINAL] ?? raw);
}

/** `ours` stays in the list meanwhile: a signal that has no listener ends the process. */
function replaceListeners(
  event: string,
  ours: Listener | undefined,
  replace: (raw: Listener) => Listener,
): void {
  const emitter: EventEmitter = process;
  const before = (emitter.rawListeners(event) as Listener[]).filter((raw) => raw !== ours);
  const after = before.map(replace);
  if (after.every((listener, index) => listener === before[index])) return;
  for (const listener of before) emitter.off(event, listener);
  for (const listener of after) emitter.on(event, listener);
}

function patchProcess(): void {
  patch(process, 'exit', (proceed, args) =>
    ListenerCall.postponesExit(Number(args[0] ?? process.exitCode ?? 0))
      ? (undefined as never)
      : proceed(...args),
  );
  // A signal that is raised again would count as a second Ctrl+C.
  patch(process, 'kill', (proceed, args) => {
    const call = ListenerCall.current;
    if (args[0] !== process.pid || (args[1] ?? 'SIGTERM') !== call?.event) return proceed(...args);
    return (call.hasRaised = true);
  });
}
