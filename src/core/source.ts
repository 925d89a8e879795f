import type { ShutdownReason } from '../process/reason.js';
import type { Drainable } from '../tracking/activity.js';
import type { Budget } from './budget.js';
import type { Phase } from './phase.js';
import type { Place, ShutdownContext, Step } from './step.js';

/** What a source's `finish` is given. */
export interface FinishContext extends ShutdownContext {
  /**
   * Whether `stop` has succeeded, and both `stop` and all the work have ended in time. If not, commit only
   * what you know is done.
   */
  readonly drained: boolean;
}

/**
 * What a source is told about the shutdown that stops it. The trigger is whatever has begun that shutdown,
 * such as a signal or `app.close()`.
 */
export interface StopContext {
  readonly reason: ShutdownReason;
  readonly budget: Budget;
}

/**
 * A source is something that brings work into the process, such as an HTTP server, a queue consumer, an
 * executor or a worker. Every source is drained in the same way: the shutdown stops it, waits for its work,
 * gives up on the work that takes too long, and calls `finish`. drain.ts makes the steps that do so.
 */
export interface Source<W extends Drainable = Drainable> {
  readonly name: string;
  /** The source is stopped as this phase begins. Without an `owner`, it must be Drain or an earlier phase. */
  readonly phase: Phase;
  /** If set, the source is stopped only when the shutdown reaches this place in its phase. */
  readonly place?: Place;
  readonly work: W;
  /** Called as the readiness delay begins, if there is one. */
  readonly announce?: (trigger: StopContext) => void;
  /** Makes the source take no more work. The shutdown awaits the result. */
  readonly stop?: (trigger: StopContext) => unknown;
  /** What the shutdown says that it is waiting for, while only `stop` is running. Default: "stop()". */
  readonly stopName?: string;
  /** Is passed to the step that waits for the work. */
  readonly waitName?: Step['waitName'];
  /** Runs as a step of its own, after the work has ended or was given up. */
  readonly finish?: (context: FinishContext) => unknown;
  /**
   * Overrides fields of the step that runs `finish`, whose default name is "<name> finish". Getters are kept
   * as getters.
   */
  readonly finishStep?: Partial<Omit<Step, keyof Place | 'run'>>;
  /** Whether the plan and the report leave out the wait for the work, as they do for a quiet `Step`. */
  readonly quiet?: boolean;
  /** These two are passed to the step that waits for the work. */
  readonly reprieve?: Step['reprieve'];
  readonly hasJobs?: Step['hasJobs'];
  /** Called when the time is up, before any hook has its turn. Work is awaited for `lastMs` more at most. */
  readonly onTimeUp?: (lastMs: number) => void;
  /**
   * For a protocol in which an ack or a reply gets no answer: sends something harmless that does. That answer
   * shows that the server has all earlier writes, and ends the wait for the connection.
   */
  readonly ping?: (() => unknown) | undefined;
  /** The time limit of each of the source's two steps: the wait for its work, and `finish`. */
  readonly timeout?: number;
  /**
   * Whether traffic is pushed to the source, so that the readiness delay is needed. By default this is true
   * if the source stops in Intake.
   */
  readonly isListening?: () => boolean;
  /** Whether an integration has found the source. A test's `close()` waits only briefly for such a source. */
  readonly isDiscovered?: boolean;
  /**
   * Set if the application itself gives the source its work: the object that providers inject for that. A hook
   * of one of those providers may be what stops the work.
   */
  readonly holder?: object | undefined;
  /** Whether `finish` runs again if work that has begun after Drain is given up. */
  readonly finishesAgain?: boolean;
  /** The server, consumer or executor that this source drains. */
  readonly subject?: object;
  /** For a background worker: its provider. The worker is awaited alongside that provider's hooks. */
  readonly owner?: object;
}
