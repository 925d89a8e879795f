import type { ShutdownReason } from '../process/reason.js';
import type { Drainable } from '../tracking/activity.js';
import type { Budget } from './budget.js';
import type { Phase } from './phase.js';
import type { Place, ShutdownContext, Step } from './step.js';

/** What a source's `finish` is given. */
export interface FinishContext extends ShutdownContext {
  /** Whether `stop` has succeeded, and it and all the work ended in time. If not, commit only what you know is done. */
  readonly drained: boolean;
}

/** What a source is told of the shutdown that stops it. */
export interface Trigger {
  readonly reason: ShutdownReason;
  readonly budget: Budget;
}

/**
 * Something that brings work into the process. All are drained in one way: stop taking work, wait
 * for it, give up on it, finish.
 */
export interface Source<W extends Drainable = Drainable> {
  readonly name: string;
  /** The phase at whose begin it is stopped. Without an `owner`, that is Drain at the latest. */
  readonly phase: Phase;
  /** If set, it is stopped only when the shutdown comes to this place in its phase. */
  readonly place?: Place;
  readonly work: W;
  /** Called as the readiness delay begins, if there is one. */
  readonly announce?: (trigger: Trigger) => void;
  /** Takes no more work. It is awaited. */
  readonly stop?: (trigger: Trigger) => unknown;
  /** What a shutdown says that it waits for, while that is `stop`. Default: "stop()". */
  readonly stopName?: string;
  /** A step of its own, after the work has ended or was given up. */
  readonly finish?: (context: FinishContext) => unknown;
  /** How the step of `finish` differs from the default, "<name> finish". It may have getters. */
  readonly finishStep?: Partial<Pick<Step, 'name' | 'quiet' | 'pending' | 'timeout'>>;
  /** The limit of each of its two steps. */
  readonly timeout?: number;
  /** Whether traffic is pushed to it, which calls for the readiness delay. Default: if Intake stops it. */
  readonly isListening?: () => boolean;
  /** Whether an integration has found it. A test's `close()` waits only briefly for such a source. */
  readonly isDiscovered?: boolean;
  /** The server or consumer that it drains. */
  readonly subject?: object;
  /** For a worker: the provider among whose hooks it is awaited. */
  readonly owner?: object;
}
