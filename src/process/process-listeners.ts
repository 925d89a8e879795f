import type { ShutdownReason } from '../engine/reason.js';
import { backgroundClock, settlesWithin, systemClock } from '../util/clock.js';
import { listNames } from '../util/text.js';
import { ignore, Waiters } from '../util/waiters.js';
import { exitCodeOf, interruptedBy, type Ending } from './exit-code.js';
import { ifStillIdle } from './idle.js';
import { forgetListenerCalls, ListenerCall, type ExitRule } from './listener-calls.js';
import { unwrapListeners, wrapListeners } from './listener-calls.js';
import { isKnownSignal } from './signals.js';
import { flushOutput, printError } from './stdio.js';

/** An application, as the process sees it. */
export interface Member {
  readonly settings: {
    readonly signals: readonly string[];
    /** If unset, only a crash that no other listener takes care of is handled. */
    readonly handleCrashes: boolean | undefined;
    readonly isTesting: boolean;
  };
  readonly log: { warn(message: string): void };
  /** Begins its shutdown, unless it has begun. The member calls `leave()` when that has ended. */
  begin(reason: ShutdownReason): void;
  /** Counts a listener of other code as work, for as long as `isWorking()`. */
  followListener(name: string, isWorking: () => boolean): void;
  /** The steps that have not finished, if its shutdown has begun. */
  unfinished(): string[];
}

/** How a member's shutdown has ended. */
export interface Outcome {
  readonly failed: boolean;
  readonly isService: boolean;
  /** Whether other code has called `app.close()`, and may have more to do after it. */
  readonly isAwaited: boolean;
  /** The time until its deadline. */
  readonly leftMs: number;
}

type Listener = (...args: unknown[]) => void;

/** A wrapper such as `npm` passes on the SIGINT that the terminal has already sent to us. */
const SAME_INTERRUPT_MS = 1000;
const MAX_ERRORS_PRINTED = 10;
/** How long other code that knows of the shutdown gets after it, to end the process by itself. */
const OTHERS_MS = 3000;
/** For how long a crash listener is followed, if the application serves on. */
const REPORTER_MS = 10_000;
/** A failure code that a signal listener gives this long after the signal is a watchdog's, and is obeyed. */
const WATCHDOG_MS = 1000;

/** The one set of process listeners that all applications share, and the one exit. */
class ProcessListeners {
  readonly #members = new Set<Member>();
  readonly #listeners = new Map<string, Listener>();
  /** Set by the first trigger that asks for an exit. */
  #exit?: Ending;
  /** Whether other code has heard of the signal or the crash, or awaits the shutdown. */
  #hasCompany = false;
  readonly #othersDone = new Waiters();
  /** When each signal first came. */
  readonly #signalledAt = new Map<string, number>();

  get isExiting(): boolean {
    return this.#exit !== undefined;
  }

  /** Whether the process is about to exit, and waits for no other application. */
  exitsAfter(member: Member): boolean {
    return this.isExiting && this.#members.size === 1 && this.#members.has(member);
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
  exitAfterShutdown(reason: ShutdownReason, caller?: Member): void {
    if (caller) this.#members.add(caller);
    this.#listen();
    const exit = (this.#exit ??= { reason, crashes: new Set(), failed: false, isService: false });
    const { crashes } = exit;
    if (
      reason.kind === 'crash' &&
      !crashes.has(reason.error) &&
      crashes.size < MAX_ERRORS_PRINTED
    ) {
      const heading =
        crashes.add(reason.error).size === 1 ? 'Shutting down after an error:' : 'A further error:';
      printError(heading, reason.error);
    }
    for (const member of this.#members) member.begin(reason);
  }

  /** Runs `begin` for a call of `app.close()`. If a listener has made it, that is not waited for. */
  closeApplication(begin: () => void): void {
    const call = ListenerCall.current;
    if (call) call.handOver(begin);
    else begin();
  }

  /** A member's shutdown has ended. If it is the last, the process may exit. */
  async leave(member: Member, outcome: Outcome): Promise<void> {
    const exit = this.#exit;
    if (!this.#members.delete(member)) return;
    if (!exit) return this.#listen();
    exit.failed ||= outcome.failed;
    exit.isService ||= outcome.isService;
    this.#hasCompany ||= outcome.isAwaited;
    if (this.#members.size > 0) return;

    const deadline = systemClock.now() + outcome.leftMs;
    if (this.#hasCompany && exit.requestedCode === undefined) {
      // This timer lets the event loop run empty, which also tells that the others are done.
      const ms = Math.min(OTHERS_MS, Math.max(outcome.leftMs, 0));
      await settlesWithin(this.#othersDone.wait(), ms, backgroundClock);
    }
    await flushOutput(deadline - systemClock.now());
    if (this.#members.size > 0 || !this.#exit) return;
    exitNow(exitCodeOf(exit));
    // Only a test that has replaced `process.exit` gets here.
    this.#exit = undefined;
    this.#signalledAt.clear();
    this.#hasCompany = false;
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
      (code === 0 || this.#msSince(event) <= WATCHDOG_MS) && this.#postponeExit(code);
    wrapListeners(
      event,
      (listener) => this.#follow(this.#callOf(event, postpones), listener),
      ours,
    );
  }

  /** Node tells of a listener before it adds it. */
  readonly #onNewListener = (event: unknown): void =>
    void Promise.resolve().then(() => this.#followSignalListeners(event as string));

  #callOf(event: string, postpones: ExitRule['postpones']): ListenerCall {
    return new ListenerCall(event, { postpones, onRaised: () => this.#othersDone.wake() });
  }

  #follow(call: ListenerCall, listener: () => unknown): unknown {
    const result = call.run(listener);
    for (const member of call.isWorking ? this.#members : []) {
      member.followListener(`${call.event} listener`, () => call.isWorking);
    }
    return result;
  }

  #msSince(signal: string): number {
    const now = systemClock.now();
    return now - (this.#signalledAt.get(signal) ?? now);
  }

  #onSignal(signal: string): void {
    if (!this.#signalledAt.has(signal)) this.#signalledAt.set(signal, systemClock.now());
    if (signal === 'SIGINT' && this.#msSince(signal) > SAME_INTERRUPT_MS) {
      exitNow(interruptedBy(signal));
    }
    this.#hasCompany ||= this.othersFor(signal).length > 0;
    this.exitAfterShutdown({ kind: 'signal', signal });
  }

  readonly #onCrash = (error: unknown): void => {
    const isShared =
      process.listenerCount('uncaughtException') > 0 ||
      process.hasUncaughtExceptionCaptureCallback();
    this.#hasCompany ||= isShared && this.isExiting;
    wrapListeners('uncaughtException', this.#callCrashListener);
    // Node still calls a listener that is added now, and then does not end the process.
    if (!isShared) process.once('uncaughtException', ignore);
    if (!isShared || [...this.#members].some(({ settings }) => settings.handleCrashes)) {
      this.#hasCompany ||= isShared;
      this.exitAfterShutdown({ kind: 'crash', error });
    }
  };

  /** Unless a shutdown has begun, the listener decides: the application serves on until it exits. */
  readonly #callCrashListener = (listener: () => unknown, error: unknown): unknown => {
    const call = this.#callOf('uncaughtException', (code) => {
      if (this.#members.size > 0 || this.#exit) this.exitAfterShutdown({ kind: 'crash', error });
      return this.#postponeExit(code);
    });
    backgroundClock.after(REPORTER_MS, () => this.#exit ?? call.forget());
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
    this.#othersDone.wake();
    return true;
  }

  readonly #onIdle = (): void =>
    ifStillIdle(() => {
      this.#othersDone.wake();
      for (const member of this.#members) {
        if (!member.settings.isTesting) member.begin({ kind: 'idle' });
      }
    });

  readonly #onExit = (): void => {
    const unfinished = [...this.#members].flatMap((member) => member.unfinished());
    if (unfinished.length === 0) return;
    printError(
      `The process exited during its shutdown. Not finished: ${listNames(unfinished, 30)}`,
    );
  };
}

function exitNow(code: number): void {
  forgetListenerCalls();
  process.exit(code);
}

const SHARED = Symbol.for('nestjs-predestroy.listeners');

/** One for the process, even if it has two copies of Nest, each with a copy of this library. */
export const processListeners = ((globalThis as { [SHARED]?: ProcessListeners })[SHARED] ??=
  new ProcessListeners());
