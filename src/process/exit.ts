import { constants } from 'node:os';
import type { ShutdownReason } from '../engine/reason.js';
import { backgroundClock, settlesWithin, systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { flushOutput, printError } from './stdio.js';

/** EX_TEMPFAIL: the supervisor should start the process again. */
const RESTART = 75;
const MAX_ERRORS_PRINTED = 10;
/** How long other code that knows of the shutdown gets after it, to end the process by itself. */
const OTHERS_MS = 3000;

/** The coming exit of the process. The first trigger that asks for one builds it. */
export class Exit {
  /** Whether the report of any application says that its shutdown has failed. */
  failed = false;
  /** Whether any application is a service, as opposed to a script. */
  isService = false;
  /** Whether other code has heard of the signal or the crash, or has called `app.close()`. */
  othersMayStillRun = false;
  /** What other code has passed to `process.exit()`, if it has called that. */
  requestedCode?: number;
  /** Is woken when that code has shown that it is done. */
  readonly othersDone = new Waiters();
  readonly #crashes = new Set<unknown>();
  /** When each signal first came. */
  readonly #signalledAt = new Map<string, number>();

  constructor(readonly reason: ShutdownReason) {}

  /** Its code. An application that has not yet left may add how its own shutdown has ended. */
  code({ failed = false, isService = false } = {}): number {
    const { reason, requestedCode } = this;
    const chosen = requestedCode || Number(process.exitCode);
    if (chosen) return chosen;
    if (this.#crashes.size > 0) return 1;
    if (reason.kind === 'restart') return RESTART;
    if (this.failed || failed) return 1;
    const isInterrupted =
      reason.kind === 'signal' && !this.isService && !isService && requestedCode === undefined;
    return isInterrupted ? interruptedBy(reason.signal) : 0;
  }

  /** Takes note of each trigger, the first too, and prints the error of a crash. */
  note(reason: ShutdownReason): void {
    if (reason.kind === 'signal' && !this.#signalledAt.has(reason.signal)) {
      this.#signalledAt.set(reason.signal, systemClock.now());
    }
    const crashes = this.#crashes;
    if (reason.kind !== 'crash' || crashes.has(reason.error)) return;
    if (crashes.size >= MAX_ERRORS_PRINTED) return;
    printError(
      crashes.size === 0 ? 'Shutting down after an error:' : 'A further error:',
      reason.error,
    );
    crashes.add(reason.error);
  }

  /** The time since this signal first came, or 0. */
  msSince(signal: string): number {
    const now = systemClock.now();
    return now - (this.#signalledAt.get(signal) ?? now);
  }

  /** Gives other code its time, and lets the output be written, within `leftMs`. */
  async prepare(leftMs: number): Promise<void> {
    const deadline = systemClock.now() + leftMs;
    if (this.othersMayStillRun && this.requestedCode === undefined) {
      // This timer lets the event loop run empty, which also tells that the others are done.
      const ms = Math.min(OTHERS_MS, Math.max(leftMs, 0));
      await settlesWithin(this.othersDone.wait(), ms, backgroundClock);
    }
    await flushOutput(deadline - systemClock.now());
  }
}

export function interruptedBy(signal: string): number {
  return 128 + constants.signals[signal as NodeJS.Signals];
}
