// Other code's signal and crash listeners usually end in `process.exit()`, which would cut the shutdown
// short. This follows each call of such a listener, through all that it awaits or schedules.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { isPending } from '../tracking/promise-state.js';
import { patch } from '../util/patch.js';

/** Marks our wrappers. All copies of this library share it, or two would wrap each other's wrappers for ever. */
const ORIGINAL = Symbol.for('nestjs-predestroy.listener');

/** Node lists and removes a function by its `listener` if it has one, which is how `once()` works. */
type Listener = ((...args: unknown[]) => unknown) & { listener?: Listener; [ORIGINAL]?: Listener };

/** What is to happen to the exits of one call of a listener. */
export interface ExitRule {
  /** Gives whether this exit is postponed. If so, `process.exit()` returns. */
  postpones(code: number): boolean;
  /** The listener has sent its signal again, as one that has finished often does. That is dropped. */
  onRaised(): void;
}

// An AsyncLocalStorage slows every promise down on Node 20 and 22, so it is on only while a call is followed.
const storage = new AsyncLocalStorage<ListenerCall | undefined>();
const followed = new Set<ListenerCall>();

export class ListenerCall {
  #promise?: Promise<unknown>;
  #hasExited = false;
  #hasHandedOver = false;

  constructor(
    readonly event: string,
    readonly rule: ExitRule,
  ) {}

  /** The call whose code is running now. */
  static get current(): ListenerCall | undefined {
    const call = storage.getStore();
    return call && followed.has(call) ? call : undefined;
  }

  /** Whether the listener's promise is pending, and it has called neither `app.close()` nor `process.exit()`. */
  get isWorking(): boolean {
    const promise = this.#hasHandedOver ? undefined : this.#promise;
    return promise !== undefined && followed.has(this) && isPending(promise);
  }

  run(listener: () => unknown): unknown {
    patchProcess();
    followed.add(this);
    const result = storage.run(this, listener);
    if (types.isPromise(result)) this.#promise = result;
    return result;
  }

  /**
   * The listener has called `app.close()` or raised its signal again, and is awaited no more. `begin`
   * runs outside its context, so that an exit in a hook is not taken for the listener's.
   */
  handOver(begin: () => void): void {
    this.#hasHandedOver = true;
    storage.run(undefined, begin);
  }

  /** Gives whether the exit is postponed. Only the first can be, so a loop around one still ends. */
  exit(code: number): boolean {
    if (this.#hasExited) return false;
    this.#hasExited = this.#hasHandedOver = true;
    return storage.run(undefined, () => this.rule.postpones(code));
  }

  /** From now on an exit in the listener's code is not postponed. */
  unfollow(): void {
    if (followed.delete(this) && followed.size === 0) storage.disable();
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
    ListenerCall.current?.exit(Number(args[0] ?? process.exitCode ?? 0))
      ? (undefined as never)
      : proceed(...args),
  );
  // A signal that is raised again would count as a second Ctrl+C.
  patch(process, 'kill', (proceed, args) => {
    const call = ListenerCall.current;
    if (args[0] !== process.pid || (args[1] ?? 'SIGTERM') !== call?.event) return proceed(...args);
    call.handOver(() => call.rule.onRaised());
    return true;
  });
}
