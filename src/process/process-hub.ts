import { systemClock } from '../engine/clock.js';
import type { ShutdownReason } from '../engine/reason.js';
import { listNames } from '../engine/text.js';
import { exitCodeOf, interruptedBy } from './exit-code.js';
import { flushOutput, ignoreBrokenPipes, printError } from './stdio.js';

/** An application, as the process sees it. */
export interface Member {
  readonly signals: readonly string[];
  readonly handlesCrashes: boolean;
  readonly serves: boolean;
  /** Begins its shutdown, unless it has begun. The member calls `leave()` when that has ended. */
  begin(reason: ShutdownReason): void;
  /** The steps that have not finished, if its shutdown has begun. */
  unfinished(): string[];
}

type Listener = (...args: never[]) => void;

/** A wrapper such as `npm` passes on the SIGINT that the terminal has already sent to us. */
const SAME_INTERRUPT_MS = 1000;
const MOST_ERRORS_PRINTED = 10;
const HUB = Symbol.for('nestjs-predestroy.process');

/** The one set of process listeners that all applications share, and the one exit. */
export class ProcessHub {
  readonly #members = new Set<Member>();
  readonly #listeners = new Map<string, Listener>();
  /** The first trigger that asked for an exit. */
  #exit?: ShutdownReason;
  #crashes = 0;
  #failed = false;
  #serves = false;
  #interruptedAt?: number;

  static get shared(): ProcessHub {
    return ((globalThis as { [HUB]?: ProcessHub })[HUB] ??= new ProcessHub());
  }

  get isExiting(): boolean {
    return this.#exit !== undefined;
  }

  /** Adds a member, or takes note that its `signals` or `handlesCrashes` have changed. */
  join(member: Member): void {
    this.#members.add(member);
    this.#listen();
    if (this.#exit) member.begin(this.#exit);
  }

  /** Shuts every application down, and exits when the last has finished. */
  exitAfterShutdown(reason: ShutdownReason): void {
    if (reason.kind === 'crash') this.#printCrash(reason.error);
    this.#exit ??= reason;
    for (const member of this.#members) member.begin(reason);
  }

  /** A member's shutdown has ended, with `leftMs` to spare. If it is the last, the process may exit. */
  async leave(member: Member, failed: boolean, leftMs: number): Promise<void> {
    if (this.#exit) await flushOutput(leftMs);
    this.#members.delete(member);
    const reason = this.#exit;
    if (reason) {
      this.#failed ||= failed;
      this.#serves ||= member.serves;
    }
    if (!reason || this.#members.size > 0) return this.#listen();

    const ending = {
      reason,
      crashed: this.#crashes > 0,
      failed: this.#failed,
      serves: this.#serves,
    };
    process.exit(Number(process.exitCode) || exitCodeOf(ending));
    // Only a test that has replaced `process.exit` gets here.
    delete (globalThis as { [HUB]?: ProcessHub })[HUB];
    this.#listen();
  }

  #listen(): void {
    const wanted = new Map<string, Listener>();
    for (const { signals, handlesCrashes } of this.#members) {
      wanted.set('beforeExit', this.#onIdle).set('exit', this.#onExit);
      if (handlesCrashes) wanted.set('uncaughtException', this.#onCrash);
      for (const signal of signals) wanted.set(signal, () => this.#onSignal(signal));
    }
    const emitter: NodeJS.EventEmitter = process;
    for (const [event, listener] of this.#listeners) {
      if (wanted.has(event)) continue;
      emitter.off(event, listener as () => void);
      this.#listeners.delete(event);
    }
    for (const [event, listener] of wanted) {
      if (this.#listeners.has(event)) continue;
      // First in line, so that a user's handler that calls `app.close()` does not set the reason.
      emitter.prependListener(event, listener as () => void);
      this.#listeners.set(event, listener);
    }
  }

  #onSignal(signal: string): void {
    if (signal === 'SIGINT') {
      const now = systemClock.now();
      if (now - (this.#interruptedAt ??= now) > SAME_INTERRUPT_MS)
        process.exit(interruptedBy(signal));
    }
    this.exitAfterShutdown({ kind: 'signal', signal });
  }

  readonly #onCrash = (error: unknown): void => this.exitAfterShutdown({ kind: 'crash', error });

  readonly #onIdle = (): void => {
    for (const member of this.#members) member.begin({ kind: 'idle' });
  };

  readonly #onExit = (): void => {
    const unfinished = [...this.#members].flatMap((member) => member.unfinished());
    if (unfinished.length === 0) return;
    printError(
      `The process exited during its shutdown. Not finished: ${listNames(unfinished, 30)}`,
    );
  };

  #printCrash(error: unknown): void {
    if (++this.#crashes === 1) ignoreBrokenPipes();
    if (this.#crashes > MOST_ERRORS_PRINTED) return;
    printError(this.#crashes === 1 ? 'Shutting down after an error:' : 'A further error:', error);
  }
}
