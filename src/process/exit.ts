import { constants } from 'node:os';
import { waitWhile } from '../tracking/entry.js';
import { systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { followFileJobs } from './leftovers.js';
import { ListenerCall } from './listener-calls.js';
import type { ShutdownReason } from './reason.js';
import { flushOutput, printError } from './stdio.js';

/** EX_TEMPFAIL: the supervisor should start the process again. */
const RESTART_EXIT_CODE = 75;
const MAX_ERRORS_PRINTED = 10;
/** How long other code may go on working after the shutdown. `beforeExit` listeners then get as long again. */
const OTHER_CODE_MS = 3000;

/**
 * An exit of the process that has been asked for and has not happened yet. It collects what decides the exit
 * code. The first trigger that asks for an exit creates it.
 */
export class PendingExit {
  /** Whether the report of any application says that its shutdown has failed. */
  failed = false;
  /**
   * Whether any application listens for traffic. If none does, the process may be a script, and a signal
   * counts as an interruption in the exit code.
   */
  listens = false;
  /** Whether other code has called `app.close()`, and may have more to do after it. */
  calledAppClose = false;
  /** What other code has passed to `process.exit()`, if it has called that. */
  requestedCode?: number;
  /** Is woken when the event loop has run empty, which means that no other code has anything left to do. */
  readonly idle = new Waiters();
  readonly #crashes = new Set<unknown>();
  /** When each signal first came. */
  readonly #signalledAt = new Map<string, number>();

  constructor(readonly reason: ShutdownReason) {
    followFileJobs();
  }

  /**
   * The exit code. An application whose outcome `ProcessListeners.leave()` has not yet recorded here can pass
   * that outcome as the argument.
   */
  code({ failed = false, listens = false } = {}): number {
    const { reason, requestedCode } = this;
    const chosen = requestedCode || Number(process.exitCode);
    if (chosen) return chosen;
    if (this.#crashes.size > 0) return 1;
    if (reason.kind === 'restart') return RESTART_EXIT_CODE;
    if (this.failed || failed) return 1;
    const isInterrupted =
      reason.kind === 'signal' && !this.listens && !listens && requestedCode === undefined;
    return isInterrupted ? exitCodeForSignal(reason.signal) : 0;
  }

  /**
   * Records a trigger, and prints its error if it is a crash. Call it for every trigger, the first included.
   */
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

  /** The time since this signal first came, or 0 if it has not come. */
  msSince(signal: string): number {
    const now = systemClock.now();
    return now - (this.#signalledAt.get(signal) ?? now);
  }

  /**
   * Runs between the end of the shutdown and the exit, for `leftMs` at most. It waits for other code that is
   * still working, emits `beforeExit`, and flushes stdout and stderr.
   */
  async prepare(leftMs: number): Promise<void> {
    const deadline = systemClock.now() + leftMs;
    let isIdle = false;
    const idle = this.idle.wait().then(() => (isIdle = true));
    // The timers of these waits do not keep the event loop alive, so it can still run empty and end them.
    const waitFor = (isAtWork: () => unknown, ms = Infinity): Promise<unknown> => {
      const endsAt = Math.min(systemClock.now() + ms, deadline);
      const goesOn = (): boolean => !isIdle && systemClock.now() < endsAt && Boolean(isAtWork());
      return Promise.race([idle, waitWhile(goesOn)]);
    };
    const mayFollowClose = (): boolean => this.calledAppClose && this.requestedCode === undefined;
    await waitFor(() => mayFollowClose() || ListenerCall.anyIsWorking, OTHER_CODE_MS);

    // On Nest alone, the listener that has called `app.close()` decides when the process ends.
    await waitFor(() => ListenerCall.workingAfterClose);
    const cut = isIdle ? undefined : ListenerCall.workingAfterClose;
    if (cut) printError(`The ${cut.event} listener was cut: it was still running at the deadline.`);
    this.failed ||= cut !== undefined;

    if (!isIdle && this.#crashes.size === 0) {
      const call = this.#emitBeforeExit();
      await waitFor(() => call.isWorking, OTHER_CODE_MS);
    }
    await flushOutput(deadline - systemClock.now());
  }

  /** Emits `beforeExit`, which `process.exit()` skips. dd-trace, for example, sends its last traces then. */
  #emitBeforeExit(): ListenerCall {
    // A listener's `process.exit(0)` must not turn a failure or an interruption into a success.
    const tryPostpone = (code: number): boolean => ((this.failed ||= code !== 0), true);
    const call = new ListenerCall('beforeExit', tryPostpone, OTHER_CODE_MS);
    try {
      call.run(() => process.emit('beforeExit', this.code()));
    } catch (error) {
      this.note({ kind: 'crash', error });
    }
    return call;
  }
}

const replaceZero = (code: number): void => void (code === 0 && (process.exitCode = 1));

/**
 * After a shutdown has failed, the process does not end as a success: neither when its event loop runs empty, nor
 * by a `process.exit(0)` after `await app.close()`.
 */
export function refuseExitCodeZero(): void {
  process.off('exit', replaceZero).prependListener('exit', replaceZero);
}

/** The conventional exit code of a process that `signal` has ended. */
export function exitCodeForSignal(signal: string): number {
  return 128 + constants.signals[signal as NodeJS.Signals];
}
