import type { Leftovers } from '../../process/leftovers.js';
import type { ShutdownReason } from '../../process/reason.js';
import type { Phase } from '../phase.js';

/** How one step of a shutdown went. */
export interface StepReport {
  /** `Class.method` for a decorated or native hook. */
  readonly name: string;
  readonly phase: Phase;
  readonly status: 'ok' | 'failed' | 'timed-out';
  /** Since the trigger. */
  readonly startMs: number;
  readonly durationMs: number;
  /** What it threw. After a timeout, a `StepTimeoutError`. */
  readonly error?: unknown;
}

/** From the worst to the most harmless. */
export const WORK_CAUSES = [
  'work-cut',
  'unstopped-loop',
  'open-request',
  'ran-beside-hook',
  'began-after-close',
  'never-settles',
] as const;

/** Why work is named. Only `'work-cut'` is a sure loss, and fails the shutdown. */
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
  /** Whether every step ended well, no work is named, and nothing crashed. */
  readonly clean: boolean;
  /** Whether work was cut, a step failed or the application crashed, for which the exit code is 1. */
  readonly failed: boolean;
  readonly durationMs: number;
  /** In the order in which they began. A built-in wait that the plan leaves out is here if it alone took time. */
  readonly steps: readonly StepReport[];
  /** The work that was cut, or may have been. */
  readonly work: readonly NamedWork[];
  /** The jobs that went back to their queue, and the tasks that `onAbandoned` has saved. */
  readonly handedBack: readonly CountedWork[];
  /** The work that had not ended when the shutdown did, such as `Mail.send`: one name for each. */
  readonly stillRunning: readonly string[];
  /** The first ten errors that have begun the shutdown, or that nothing caught during it. */
  readonly crashes: readonly unknown[];
  /** How many connections had no answer to their last write in time. It may be a heartbeat, so the verdict ignores it. */
  readonly unansweredConnections: number;
  /** Set if the process exits after this shutdown. */
  readonly leftAtExit?: Leftovers;
}
