import type { Leftovers } from '../../process/leftovers.js';
import type { ShutdownReason } from '../../process/reason.js';
import type { Phase } from '../phase.js';

/** How one step of a shutdown went. */
export interface StepReport {
  /** `Class.method` for a decorated or native hook. */
  readonly name: string;
  readonly phase: Phase;
  readonly status: 'ok' | 'failed' | 'timed-out';
  /** When the step began, counted from the start of the shutdown. */
  readonly startMs: number;
  readonly durationMs: number;
  /** What the step threw. After a timeout, a `StepTimeoutError`. */
  readonly error?: unknown;
}

/** The reasons for which a report names work, from the worst to the most harmless. */
export const WORK_CAUSES = [
  'work-cut',
  'unstopped-loop',
  'open-request',
  'ran-beside-hook',
  'began-after-close',
  'never-settles',
  'still-arriving',
] as const;

/** Why the report names a piece of work. Only `'work-cut'` is a sure loss, and fails the shutdown. */
export type WorkCause = (typeof WORK_CAUSES)[number];

export interface CountedWork {
  /** Such as `Mail.send`, or `POST example.com`. */
  readonly name: string;
  /** How many calls, requests or jobs of that name. */
  readonly count: number;
}

/** Work that did not end before something that it needs was closed. */
export interface NamedWork extends CountedWork {
  readonly cause: WorkCause;
}

/** What a shutdown did. `String(report)` is a timeline. */
export interface ShutdownReport {
  readonly reason: ShutdownReason;
  /** Whether every step ended well, `work` is empty, and nothing crashed. */
  readonly clean: boolean;
  /** Whether work was cut, a step failed or the application crashed. The exit code is then 1. */
  readonly failed: boolean;
  readonly durationMs: number;
  /**
   * The steps, in the order in which they began. A built-in wait that the plan leaves out is listed if the
   * shutdown spent time on that wait alone.
   */
  readonly steps: readonly StepReport[];
  /** The work that was cut, or may have been, and the last request if others may have been refused. */
  readonly work: readonly NamedWork[];
  /** When the last request of the readiness delay came, if any did. Health checks do not count. */
  readonly lastRequestMs?: number;
  /** The jobs that went back to their queue, and the tasks that `onAbandoned` has saved. */
  readonly handedBack: readonly CountedWork[];
  /**
   * How many tasks of executors failed during the shutdown. One that fails after a hook has closed something is
   * also listed in `work`, as cut. The others affect neither `clean` nor `failed`.
   */
  readonly failedTasks: number;
  /** The work that had not ended when the shutdown did, such as `Mail.send`, with one name for each piece. */
  readonly stillRunning: readonly string[];
  /** The first ten errors that began the shutdown or were uncaught during it. */
  readonly crashes: readonly unknown[];
  /**
   * How many connections got no answer to their last write in time. That write may be a heartbeat, so this
   * number affects neither `clean` nor `failed`.
   */
  readonly unansweredConnections: number;
  /** The addresses of those connections, such as `db.example.com:5432`. */
  readonly unansweredAddresses: readonly CountedWork[];
  /**
   * Set if work has ended only after a hook of Nest's. The option `stopFirst` would start that hook at once.
   * `providers` has the tokens as the option takes them, and `savesMs` is the most that it would have saved.
   */
  readonly stopFirst?: { readonly providers: readonly string[]; readonly savesMs: number };
  /**
   * The timers, child processes and file operations that were left. Set only if the process exits after this
   * shutdown. `heldTimers` names those of the timers that are in a provider's field, as `timer of Cache`.
   */
  readonly leftAtExit?: Leftovers & { readonly heldTimers: readonly CountedWork[] };
}
