import { constants } from 'node:os';
import { waitWhile } from '../tracking/entry.js';
import { systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { followFileJobs } from './leftovers.js';
import { ListenerCall } from './listener-calls.js';
import type { ShutdownReason } from './reason.js';
import { flushOutput, printError } from './stdio.js';

/** EX_TEMPFAIL: the supervisor should start the process again. */
const RESTART = 75;
const MAX_ERRORS_PRINTED = 10;
/** How long other code that is still at work gets after the shutdown, and again for `beforeExit`. */
const OTHERS_MS = 3000;

/** The coming exit of the process. The first trigger that asks for one builds it. */
export class PendingExit {
  /** Whether the report of any application says that its shutdown has failed. */
  failed = false;
  /** Whether any application listens. One that does not may be a script, which a signal has interrupted. */
  listens = false;
  /** Whether other code has called `app.close()`, and may have more to do after it. */
  calledAppClose = false;
  /** What other code has passed to `process.exit()`, if it has called that. */
  requestedCode?: number;
  /** Is woken when the event loop has run empty, so that no other code has anything left to do. */
  readonly idle = new Waiters();
  readonly #crashes = new Set<unknown>();
  /** When each signal first came. */
  readonly #signalledAt = new Map<string, number>();

  constructor(readonly reason: ShutdownReason) {
    followFileJobs();
  }

  /** Its code. An application that has not yet left may add how its own shutdown has ended. */
  code({ failed = false, listens = false } = {}): number {
    const { reason, requestedCode } = this;
    const chosen = requestedCode || Number(process.exitCode);
    if (chosen) return chosen;
    if (this.#crashes.size > 0) return 1;
    if (reason.kind === 'restart') return RESTART;
    if (this.failed || failed) return 1;
    const isInterrupted =
      reason.kind === 'signal' && !this.listens && !listens && requestedCode === undefined;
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
    let isIdle = false;
    const idle = this.idle.wait().then(() => (isIdle = true));
    // The timers of these waits let the event loop run empty.
    const waitFor = (isAtWork: () => unknown, ms = Infinity): Promise<unknown> => {
      const endsAt = Math.min(systemClock.now() + ms, deadline);
      const goesOn = (): boolean => !isIdle && systemClock.now() < endsAt && Boolean(isAtWork());
      return Promise.race([idle, waitWhile(goesOn)]);
    };
    const mayFollowClose = (): boolean => this.calledAppClose && this.requestedCode === undefined;
    await waitFor(() => mayFollowClose() || ListenerCall.anyIsWorking, OTHERS_MS);

    // On Nest alone, the listener that has called `app.close()` decides when the process ends.
    await waitFor(() => ListenerCall.closer);
    const cut = isIdle ? undefined : ListenerCall.closer;
    if (cut) printError(`The ${cut.event} listener was cut: it was still at work at the deadline.`);
    this.failed ||= cut !== undefined;

    if (!isIdle && this.#crashes.size === 0) {
      const call = this.#emitBeforeExit();
      await waitFor(() => call.isWorking, OTHERS_MS);
    }
    await flushOutput(deadline - systemClock.now());
  }

  /** `process.exit()` skips this event, at which dd-trace, for one, sends its last traces. */
  #emitBeforeExit(): ListenerCall {
    // A listener's `process.exit(0)` must not turn a failure or an interruption into a success.
    const postpones = (code: number): boolean => ((this.failed ||= code !== 0), true);
    const call = new ListenerCall('beforeExit', postpones, OTHERS_MS);
    try {
      call.run(() => process.emit('beforeExit', this.code()));
    } catch (error) {
      this.note({ kind: 'crash', error });
    }
    return call;
  }
}

export function interruptedBy(signal: string): number {
  return 128 + constants.signals[signal as NodeJS.Signals];
}
