import { backgroundClock } from '../util/clock.js';
import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { PendingExit, exitCodeForSignal } from './exit.js';
import { ifStillIdle } from './idle.js';
import {
  ListenerCall,
  unfollowListenerCalls,
  unwrapListeners,
  wrapListeners,
} from './listener-calls.js';
import type { ShutdownReason } from './reason.js';
import { isKnownSignal } from './signals.js';
import { printError } from './stdio.js';

/** An application that has started and not yet ended, as the process sees it. */
export interface RunningApplication {
  readonly settings: {
    readonly signals: readonly string[];
    /** If unset, a crash is handled only if no other listener takes care of it. */
    readonly handleCrashes: boolean | undefined;
    readonly isTesting: boolean;
    readonly limits: { readonly timeout: number };
  };
  readonly log: { warn(message: string): void };
  /** Begins the application's shutdown, unless it has begun. The member calls `leave()` when it has ended. */
  begin(reason: ShutdownReason): void;
  /** Makes the shutdown count other code's listener as running work, for as long as `isWorking()` is true. */
  followListener(name: string, isWorking: () => boolean): void;
  /** Set once the application's shutdown has begun. */
  readonly shutdown?: { readonly unfinished: readonly string[]; readonly hasKeptServing: boolean };
}

/** How a member's shutdown has ended. */
export interface ShutdownOutcome {
  readonly failed: boolean;
  /** Whether the application was to listen for traffic. If not, it may be a script. */
  readonly listens: boolean;
  /** Whether other code has called `app.close()`, and may have more to do after it. */
  readonly calledAppClose: boolean;
  /** The time until the shutdown's deadline. */
  readonly leftMs: number;
}

type Listener = (...args: unknown[]) => void;

/**
 * A second SIGINT within this time does not count as a second Ctrl+C. A wrapper such as `npm` forwards the
 * terminal's SIGINT, so one Ctrl+C can arrive twice.
 */
const SAME_INTERRUPT_MS = 1000;
/** How long a crash listener, such as an error reporter, is followed if the application keeps serving. */
const CRASH_LISTENER_MS = 10_000;
/**
 * If a signal listener calls `process.exit()` with a non-zero code more than this long after the signal, it
 * is taken for a watchdog, and the process exits at once.
 */
const WATCHDOG_MS = 1000;

/**
 * Listens to the process's signals, crashes and exit on behalf of all its applications, called members here.
 * They share one set of listeners, and the process exits once, after the last member's shutdown.
 */
export class ProcessListeners {
  readonly #members = new Set<RunningApplication>();
  readonly #listeners = new Map<string, Listener>();
  /** Set by the first trigger that asks for an exit. */
  #exit?: PendingExit;

  get isExiting(): boolean {
    return this.#exit !== undefined;
  }

  /** The call of other code's signal or crash listener to which the running code belongs, if any. */
  get currentCall(): ListenerCall | undefined {
    return ListenerCall.current;
  }

  /** Whether the process is about to exit, and `member` is the only application that it still waits for. */
  exitsAfter(member: RunningApplication): boolean {
    return this.isExiting && this.hasOnly(member);
  }

  /** Whether `member` is the process's only application. A testing module is usually not a member at all. */
  hasOnly(member: RunningApplication): boolean {
    return this.#members.size === 1 && this.#members.has(member);
  }

  /**
   * The code that the pending exit will have once a member has left with this outcome, if an exit is pending.
   */
  exitCodeAfter(outcome: Pick<ShutdownOutcome, 'failed' | 'listens'>): number | undefined {
    return this.#exit?.code(outcome);
  }

  /** The listeners of other code for this event of the process. */
  othersFor(event: string): { readonly name: string }[] {
    return (process as NodeJS.EventEmitter)
      .listeners(event)
      .filter((one) => one !== this.#listeners.get(event));
  }

  /** Adds a member, or takes note that its settings have changed. */
  join(member: RunningApplication): void {
    const { isTesting, signals, handleCrashes } = member.settings;
    // Hold no reference to such a testing module. If it is never closed, it must be garbage-collected, and
    // must run no hook at the exit.
    if (isTesting && signals.length === 0 && handleCrashes === false) return;
    this.#members.add(member);
    this.#syncListeners();
    if (this.#exit) member.begin(this.#exit.reason);
  }

  /** Shuts every application down, and exits when the last has finished. */
  exitAfterShutdown(reason: ShutdownReason, caller?: RunningApplication): PendingExit {
    if (caller) this.#members.add(caller);
    this.#syncListeners();
    const exit = (this.#exit ??= new PendingExit(reason));
    exit.note(reason);
    for (const member of this.#members) member.begin(reason);
    return exit;
  }

  /**
   * Calls `begin`, which starts the shutdown for `app.close()`. If a signal listener has called
   * `app.close()`, that listener awaits the shutdown, so the shutdown must not wait for the listener.
   */
  closeApplication(begin: () => void): void {
    const call = ListenerCall.current;
    if (call) call.close(begin);
    else begin();
  }

  /**
   * Removes a member whose shutdown has ended. After the last member the process exits, if an exit is
   * pending.
   */
  async leave(member: RunningApplication, outcome: ShutdownOutcome): Promise<void> {
    const exit = this.#exit;
    if (!this.#members.delete(member)) return;
    if (!exit) return this.#syncListeners();
    exit.failed ||= outcome.failed;
    exit.listens ||= outcome.listens;
    exit.calledAppClose ||= outcome.calledAppClose;
    if (this.#members.size > 0) return;

    await exit.prepare(outcome.leftMs);
    if (this.#members.size > 0 || !this.#exit) return;
    exitNow(exit.code());
    // Only a test that has replaced `process.exit` gets here.
    this.#exit = undefined;
    this.#syncListeners();
  }

  /**
   * Adds the process listeners that the members need, and removes those of ours that no member needs. While
   * an exit is pending, none is removed.
   */
  #syncListeners(): void {
    const wanted = new Map<string, Listener>();
    for (const { settings } of this.#members) {
      wanted.set('beforeExit', this.#onIdle).set('exit', this.#onExit);
      // Use the monitor event, because Sentry and pm2 act differently when their `uncaughtException` listener
      // is not the only one.
      if (settings.handleCrashes !== false) wanted.set('uncaughtExceptionMonitor', this.#onCrash);
      for (const signal of settings.signals.filter(isKnownSignal)) {
        wanted.set(signal, () => this.#onSignal(signal)).set('newListener', this.#onNewListener);
      }
    }
    const emitter: NodeJS.EventEmitter = process;
    for (const [event, listener] of this.#listeners) {
      if (wanted.has(event) || this.#exit) continue;
      if (event === 'uncaughtExceptionMonitor') unwrapListeners('uncaughtException');
      else unwrapListeners(event, listener);
      emitter.off(event, listener);
      this.#listeners.delete(event);
    }
    for (const [event, listener] of wanted) {
      if (this.#listeners.has(event)) continue;
      // Ours goes first, so that the shutdown's reason is the signal even if a user's handler calls
      // `app.close()`.
      emitter.prependListener(event, listener);
      this.#listeners.set(event, listener);
      this.#followSignalListeners(event);
    }
  }

  /**
   * Wraps other code's listeners for a signal. This must happen before the signal comes, because Node copies
   * the list of listeners before it calls ours.
   */
  #followSignalListeners(event: string): void {
    const ours = this.#listeners.get(event);
    if (!ours || !isKnownSignal(event)) return;
    // A watchdog does not reckon with the time for which we keep serving, and would then fire before the hooks.
    const isWatchdog = (): boolean =>
      (this.#exit?.msSince(event) ?? 0) > WATCHDOG_MS &&
      ![...this.#members].some(({ shutdown }) => shutdown?.hasKeptServing);
    const tryPostpone = (code: number): boolean =>
      (code === 0 || !isWatchdog()) && this.#postponeExit(code);
    wrapListeners(
      event,
      (listener) => this.#follow(this.#createCall(event, tryPostpone), listener),
      ours,
    );
  }

  /** Node emits `newListener` before it adds the listener, which can therefore be wrapped only later. */
  readonly #onNewListener = (event: unknown): void =>
    void Promise.resolve().then(() => this.#followSignalListeners(event as string));

  #createCall(event: string, tryPostpone: (code: number) => boolean): ListenerCall {
    const timeouts = [...this.#members].map(({ settings }) => settings.limits.timeout);
    return new ListenerCall(event, tryPostpone, this.#exit ? Math.max(0, ...timeouts) : 0);
  }

  /** Calls the listener. If it returns a pending promise, every member counts the listener as running work. */
  #follow(call: ListenerCall, listener: () => unknown): unknown {
    const result = call.run(listener);
    for (const member of call.holdsHooks ? this.#members : []) {
      member.followListener(`${call.event} listener`, () => call.holdsHooks);
    }
    return result;
  }

  #onSignal(signal: string): void {
    const isRepeated =
      signal === 'SIGINT' && this.#exit && this.#exit.msSince(signal) > SAME_INTERRUPT_MS;
    if (isRepeated) exitNow(exitCodeForSignal(signal));
    this.exitAfterShutdown({ kind: 'signal', signal });
  }

  readonly #onCrash = (error: unknown): void => {
    const hasOtherHandler =
      process.listenerCount('uncaughtException') > 0 ||
      process.hasUncaughtExceptionCaptureCallback();
    wrapListeners('uncaughtException', this.#callCrashListener);
    // Node still calls an `uncaughtException` listener that is added now, and then does not end the process.
    if (!hasOtherHandler) process.once('uncaughtException', ignore);
    if (!hasOtherHandler || [...this.#members].some(({ settings }) => settings.handleCrashes)) {
      this.exitAfterShutdown({ kind: 'crash', error });
    }
  };

  /**
   * Calls one of other code's `uncaughtException` listeners. Unless a shutdown has begun, that listener
   * decides what happens: the application keeps serving until the listener calls `process.exit()`.
   */
  readonly #callCrashListener = (listener: () => unknown, error: unknown): unknown => {
    const call = this.#createCall('uncaughtException', (code) => {
      if (this.#members.size > 0 || this.#exit) this.exitAfterShutdown({ kind: 'crash', error });
      return this.#postponeExit(code);
    });
    backgroundClock.after(CRASH_LISTENER_MS, () => this.#exit ?? call.unfollow());
    return this.#follow(call, listener);
  };

  /**
   * Keeps the code of other code's `process.exit()` for the pending exit. Returns false if no exit is
   * pending.
   */
  #postponeExit(code: number): boolean {
    const exit = this.#exit;
    if (!exit) return false;
    if (exit.requestedCode === undefined) {
      const [member] = this.#members;
      member?.log.warn(
        `Other code has called process.exit(${code}). That is postponed to the end of the shutdown.`,
      );
    }
    exit.requestedCode ||= code;
    return true;
  }

  readonly #onIdle = (): void => {
    // `PendingExit` emits `beforeExit` too, at a time when the event loop may still have work.
    if (ListenerCall.current?.event === 'beforeExit') return;
    ifStillIdle(() => {
      this.#exit?.idle.wake();
      for (const member of this.#members) {
        if (!member.settings.isTesting) member.begin({ kind: 'idle' });
      }
    });
  };

  readonly #onExit = (): void => {
    const unfinished = [...this.#members].flatMap(({ shutdown }) => shutdown?.unfinished ?? []);
    if (unfinished.length === 0) return;
    printError(
      `The process exited during its shutdown. Not finished: ${listNames(unfinished, 30)}`,
    );
  };
}

function exitNow(code: number): void {
  unfollowListenerCalls();
  process.exit(code);
}

const SHARED = Symbol.for('nestjs-predestroy.listeners');

/** The process has one instance, even if it has two copies of Nest, each with a copy of this library. */
export const processListeners = ((globalThis as { [SHARED]?: ProcessListeners })[SHARED] ??=
  new ProcessListeners());
