// The signal and crash listeners of other code (the user's, or a package's) usually end in `process.exit()`,
// which would cut the shutdown short. This file follows each call of such a listener through everything that
// the listener awaits or schedules, so that its exit can be recognised and postponed.
import type { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { callers, followedListeners } from '../tracking/callers.js';
import { isPending } from '../tracking/promise-state.js';
import { patch } from '../util/patch.js';
import { isKnownSignal } from './signals.js';
import { StartedWork } from './started-work.js';

/**
 * The key under which our wrapper keeps the listener that it wraps. All copies of this library share the
 * symbol, or two copies would wrap each other's wrappers for ever.
 */
const ORIGINAL = Symbol.for('nestjs-predestroy.listener');

/**
 * If a function has a `listener` property, Node's `listeners()` and `off()` know the function by that
 * property. This is how `once()` works.
 */
type Listener = ((...args: unknown[]) => unknown) & { listener?: Listener; [ORIGINAL]?: Listener };

const followed = followedListeners as Set<ListenerCall>;
const started = new StartedWork(() => ListenerCall.current);

/** One call of other code's process listener, with everything that the call awaits or schedules. */
export class ListenerCall {
  #promise?: Promise<unknown>;
  #hasClosed = false;
  #hasExited = false;
  /**
   * Whether the listener has sent its own signal to the process again, as listeners often do when they have
   * finished. Our patch of `process.kill()` drops that signal.
   */
  hasRaisedSignal = false;

  /**
   * @param tryPostpone Is called with the code when the listener calls `process.exit()`. It returns whether
   * the exit is postponed, in which case `process.exit()` returns to the listener.
   * @param timeoutMs The longest that the process may still live. 0 means that no exit is coming, and then
   * the work that the listener starts is not recorded.
   */
  constructor(
    readonly event: string,
    readonly tryPostpone: (code: number) => boolean,
    readonly timeoutMs: number,
  ) {}

  /** The listener call to which the running code belongs, if any. */
  static get current(): ListenerCall | undefined {
    const call = callers.getStore()?.listener as ListenerCall | undefined;
    return call && followed.has(call) ? call : undefined;
  }

  static get anyIsWorking(): boolean {
    return [...followed].some((call) => call.isWorking);
  }

  /** A listener call that has called `app.close()` and is still working, if there is one. */
  static get workingAfterClose(): ListenerCall | undefined {
    return [...followed].find((call) => call.#hasClosed && call.isWorking);
  }

  /**
   * Is called for each `process.exit()`, and returns whether that exit is postponed.
   *
   * The callback of a socket that is older than the listener call, as in `client.end(callback)`, does not run
   * in the listener's async context. So while a signal listener has not exited, an exit with code 0 from
   * anywhere is attributed to that listener.
   */
  static tryPostponeExit(code: number): boolean {
    const mayExit = (call: ListenerCall): boolean =>
      code === 0 && isKnownSignal(call.event) && !call.#hasExited;
    const call = ListenerCall.current ?? [...followed].find(mayExit);
    // Only a listener's first exit can be postponed, so that a loop around `process.exit()` still ends.
    if (!call || call.#hasExited) return false;
    call.#hasExited = true;
    return callers.run(undefined, call.tryPostpone, code);
  }

  /** Whether the promise that the listener has returned, or anything that it has started, is pending. */
  get isWorking(): boolean {
    return this.#isActive && (this.#isPending || started.hasPending(this));
  }

  /**
   * Whether the shutdown hooks wait for the listener. They do while its promise is pending, unless it has
   * called `app.close()`.
   */
  get holdsHooks(): boolean {
    return this.#isActive && !this.#hasClosed && this.#isPending;
  }

  /**
   * Calls the listener in an async context of its own, by which `current` recognises the
   * listener's code.
   */
  run(listener: () => unknown): unknown {
    patchProcess();
    followed.add(this);
    if (this.timeoutMs > 0) started.hook.enable();
    const result = callers.run({ listener: this, leaves: [] }, listener);
    if (types.isPromise(result)) this.#promise = result;
    return result;
  }

  /**
   * Notes that the listener has called `app.close()`, and calls `begin` to start the shutdown. `begin` runs
   * outside the listener's async context, so that an exit in a hook is not attributed to the listener.
   */
  close(begin: () => void): void {
    this.#hasClosed = true;
    // The provider calls that have led to `app.close()` await the shutdown, so it must not wait for them.
    for (const leave of callers.getStore()!.leaves) leave();
    callers.run(undefined, begin);
  }

  /** From now on an exit in the listener's code is not postponed. */
  unfollow(): void {
    if (!followed.delete(this) || followed.size > 0) return;
    callers.disable();
    started.hook.disable();
  }

  get #isActive(): boolean {
    return followed.has(this) && !this.#hasExited && !this.hasRaisedSignal;
  }

  get #isPending(): boolean {
    return this.#promise !== undefined && isPending(this.#promise);
  }
}

export function unfollowListenerCalls(): void {
  for (const call of followed) call.unfollow();
}

/**
 * Wraps each of the process's listeners for `event`, so that `around` is called in its place. Our own
 * listener, `ours`, is not wrapped and ends up first. The others keep their order, and `process.listeners()`
 * and `process.off()` still know them by their original functions.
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
      // Node's wrapper for `once()` tries to remove itself, but the list holds our wrapper in its place.
      if (raw.listener) emitter.off(event, wrapper);
      return around(() => raw.apply(process, args), args[0]);
    };
    return Object.assign(wrapper, { listener: raw.listener ?? raw, [ORIGINAL]: raw });
  });
}

export function unwrapListeners(event: string, ours?: Listener): void {
  replaceListeners(event, ours, (raw) => raw[ORIGINAL] ?? raw);
}

/**
 * Removes the listeners and adds their replacements in the same order. `ours` stays in the list throughout,
 * because a signal that has no listener ends the process.
 */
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
    ListenerCall.tryPostponeExit(Number(args[0] ?? process.exitCode ?? 0))
      ? (undefined as never)
      : proceed(...args),
  );
  // Drop a signal that its listener raises again, or it would count as a second Ctrl+C.
  patch(process, 'kill', (proceed, args) => {
    const call = ListenerCall.current;
    if (args[0] !== process.pid || (args[1] ?? 'SIGTERM') !== call?.event) return proceed(...args);
    return (call.hasRaisedSignal = true);
  });
}
