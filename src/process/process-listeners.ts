import { backgroundClock } from '../util/clock.js';
import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { PendingExit, interruptedBy } from './exit.js';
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
export interface Member {
  readonly settings: {
    readonly signals: readonly string[];
    /** If unset, only a crash that no other listener takes care of is handled. */
    readonly handleCrashes: boolean | undefined;
    readonly isTesting: boolean;
    readonly limits: { readonly timeout: number };
  };
  readonly log: { warn(message: string): void };
  /** Begins its shutdown, unless it has begun. The member calls `leave()` when that has ended. */
  begin(reason: ShutdownReason): void;
  /** Counts a listener of other code as work, for as long as `isWorking()`. */
  followListener(name: string, isWorking: () => boolean): void;
  /** The steps that have not finished, if its shutdown has begun. */
  readonly unfinished: readonly string[];
}

/** How a member's shutdown has ended. */
export interface ShutdownOutcome {
  readonly failed: boolean;
  readonly listens: boolean;
  /** Whether other code has called `app.close()`, and may have more to do after it. */
  readonly calledAppClose: boolean;
  /** The time until its deadline. */
  readonly leftMs: number;
}

type Listener = (...args: unknown[]) => void;

/** A second SIGINT this soon is no second Ctrl+C: a wrapper such as `npm` passes on the terminal's. */
const SAME_INTERRUPT_MS = 1000;
/** For how long a crash listener is followed, if the application serves on. */
const REPORTER_MS = 10_000;
/** A failure code that a signal listener gives this long after the signal is a watchdog's, and is obeyed. */
const WATCHDOG_MS = 1000;

/** The one set of process listeners that all applications share, and the one exit. */
export class ProcessListeners {
  readonly #members = new Set<Member>();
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

  /** Whether the process is about to exit, and waits for no other application. */
  exitsAfter(member: Member): boolean {
    return this.isExiting && this.hasOnly(member);
  }

  /** Whether the process has no other application. A testing module is usually no member at all. */
  hasOnly(member: Member): boolean {
    return this.#members.size === 1 && this.#members.has(member);
  }

  /** The code of the coming exit, if there is one, once a member has left with this outcome. */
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
  join(member: Member): void {
    const { isTesting, signals, handleCrashes } = member.settings;
    // A testing module that is never closed must be collected, and run no hook at the exit.
    if (isTesting && signals.length === 0 && handleCrashes === false) return;
    this.#members.add(member);
    this.#listen();
    if (this.#exit) member.begin(this.#exit.reason);
  }

  /** Shuts every application down, and exits when the last has finished. */
  exitAfterShutdown(reason: ShutdownReason, caller?: Member): PendingExit {
    if (caller) this.#members.add(caller);
    this.#listen();
    const exit = (this.#exit ??= new PendingExit(reason));
    exit.note(reason);
    for (const member of this.#members) member.begin(reason);
    return exit;
  }

  /** Runs `begin` for `app.close()`. A signal listener that has called it awaits the shutdown, and so is not awaited. */
  closeApplication(begin: () => void): void {
    const call = ListenerCall.current;
    if (call) call.close(begin);
    else begin();
  }

  /** A member's shutdown has ended. If it is the last, the process may exit. */
  async leave(member: Member, outcome: ShutdownOutcome): Promise<void> {
    const exit = this.#exit;
    if (!this.#members.delete(member)) return;
    if (!exit) return this.#listen();
    exit.failed ||= outcome.failed;
    exit.listens ||= outcome.listens;
    exit.calledAppClose ||= outcome.calledAppClose;
    if (this.#members.size > 0) return;

    await exit.prepare(outcome.leftMs);
    if (this.#members.size > 0 || !this.#exit) return;
    exitNow(exit.code());
    // Only a test that has replaced `process.exit` gets here.
    this.#exit = undefined;
    this.#listen();
  }

  #listen(): void {
    const wanted = new Map<string, Listener>();
    for (const { settings } of this.#members) {
      wanted.set('beforeExit', this.#onIdle).set('exit', this.#onExit);
      // Sentry and pm2 act differently when theirs is not the only `uncaughtException` listener.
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
      // First in line, so that a user's handler that calls `app.close()` does not set the reason.
      emitter.prependListener(event, listener);
      this.#listeners.set(event, listener);
      this.#followSignalListeners(event);
    }
  }

  /** Node takes its list of listeners before it calls ours, so they are wrapped before any signal. */
  #followSignalListeners(event: string): void {
    const ours = this.#listeners.get(event);
    if (!ours || !isKnownSignal(event)) return;
    const postpones = (code: number): boolean =>
      (code === 0 || (this.#exit?.msSince(event) ?? 0) <= WATCHDOG_MS) && this.#postponeExit(code);
    wrapListeners(
      event,
      (listener) => this.#follow(this.#callOf(event, postpones), listener),
      ours,
    );
  }

  /** Node emits `newListener` before it adds the listener, which can therefore be wrapped only later. */
  readonly #onNewListener = (event: unknown): void =>
    void Promise.resolve().then(() => this.#followSignalListeners(event as string));

  #callOf(event: string, postpones: (code: number) => boolean): ListenerCall {
    const timeouts = [...this.#members].map(({ settings }) => settings.limits.timeout);
    return new ListenerCall(event, postpones, this.#exit ? Math.max(0, ...timeouts) : 0);
  }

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
    if (isRepeated) exitNow(interruptedBy(signal));
    this.exitAfterShutdown({ kind: 'signal', signal });
  }

  readonly #onCrash = (error: unknown): void => {
    const isShared =
      process.listenerCount('uncaughtException') > 0 ||
      process.hasUncaughtExceptionCaptureCallback();
    wrapListeners('uncaughtException', this.#callCrashListener);
    // Node still calls a listener that is added now, and then does not end the process.
    if (!isShared) process.once('uncaughtException', ignore);
    if (!isShared || [...this.#members].some(({ settings }) => settings.handleCrashes)) {
      this.exitAfterShutdown({ kind: 'crash', error });
    }
  };

  /** Unless a shutdown has begun, the listener decides: the application serves on until it exits. */
  readonly #callCrashListener = (listener: () => unknown, error: unknown): unknown => {
    const call = this.#callOf('uncaughtException', (code) => {
      if (this.#members.size > 0 || this.#exit) this.exitAfterShutdown({ kind: 'crash', error });
      return this.#postponeExit(code);
    });
    backgroundClock.after(REPORTER_MS, () => this.#exit ?? call.unfollow());
    return this.#follow(call, listener);
  };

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
    // The `PendingExit` emits the event too, while the event loop may still have work.
    if (ListenerCall.current?.event === 'beforeExit') return;
    ifStillIdle(() => {
      this.#exit?.idle.wake();
      for (const member of this.#members) {
        if (!member.settings.isTesting) member.begin({ kind: 'idle' });
      }
    });
  };

  readonly #onExit = (): void => {
    const unfinished = [...this.#members].flatMap((member) => member.unfinished);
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

/** One for the process, even if it has two copies of Nest, each with a copy of this library. */
export const processListeners = ((globalThis as { [SHARED]?: ProcessListeners })[SHARED] ??=
  new ProcessListeners());
