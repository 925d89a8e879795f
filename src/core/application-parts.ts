// The core imports no feature. These interfaces are all that the core needs from the features, and
// module/coordinator.ts provides them.
import type { Provider } from '../nest-compat/providers.js';
import type { ShutdownReason } from '../process/reason.js';
import type { Entry } from '../tracking/entry.js';
import type { Origin } from '../tracking/origin.js';
import type { Clock } from '../util/clock.js';
import type { Engine } from './engine.js';
import type { Log } from './log.js';
import type { ShutdownReport } from './report/report.js';
import type { Waiting } from './report/shutdown-log.js';
import type { Settings } from './settings.js';
import type { StopContext } from './source.js';
import type { Graph, Step } from './step.js';

/** The parts that live as long as the application, as far as a run and its shutdown use them. */
export interface ApplicationParts {
  readonly clock: Clock;
  readonly log: Log;
  readonly settings: Settings;
  readonly providers: Graph & { readonly all: readonly Provider[] };
  /** Looks for instances that Nest has built without our noticing, such as those of transient providers. */
  findProviders(): void;
  /**
   * Searches the providers' fields. The consumers and executors there become sources, and the hooks of the
   * other objects there are returned.
   */
  searchFields(): Step[];
  hooksOf(provider: Provider): Step[];
  /** The steps that run one hook in this shutdown. The last step has the hook's place and its outcome. */
  stepsForHook(hook: Step, shutdown: HookHost): Step[];
  /** The step that waits for the start-up, if the start-up is still running or its build has failed. */
  startUpStep(reason: ShutdownReason): Step | undefined;
  /** Counts other code's signal or crash listener as a running call, for as long as `isWorking()`. */
  followListener(name: string, isWorking: () => boolean): void;
  createCallWaits(engine: Engine, trigger: StopContext): CallWaits;
}

/** The parts of a shutdown that the steps of a hook use. */
export interface HookHost extends StopContext {
  readonly calls: CallWaits;
  /** Resolves when the shutdown has ended. */
  readonly ended: Promise<void>;
}

/**
 * How one shutdown waits for undeclared work: the calls, outbound requests and queries that belong to no
 * source. calls/undeclared-drain.ts implements this interface.
 */
export interface CallWaits {
  readonly turns: Turns;
  readonly answers: HookAnswers;
  /**
   * Begins to follow the calls that are running, and all that begin from now on.
   *
   * @param areLoops Whether the running calls are to count as loops, which only a hook can end.
   * @param lookAtSources Checks the work of all sources, so that work which has been garbage-collected is
   * found to have ended.
   */
  follow(areLoops: boolean, lookAtSources: () => void): void;
  /** The built-in steps that wait for connections, and for the last calls before the exit. */
  steps(): Step[];
  /** Drain's wait for running calls. The later phases repeat the wait for what their hooks have started. */
  drain(): Promise<void>;
  /** Waits like `drain()`, but before Drain, and for a fifth of `timeout` at most or until `signal` fires. */
  drainBriefly(signal: AbortSignal): Promise<void>;
  /**
   * If the step flushes or closes something, waits for the calls that need that resource. The caller must
   * then run the step at once.
   */
  before(step: Step): Promise<void> | undefined;
  /** Notes that a hook has returned, and so may have stopped its provider's loops. */
  hookEnded(hook: Step): void;
  /** Follows a call or an outbound request that a hook has left running. */
  addFromHook(entry: Entry): void;
  /**
   * Stops waiting for the calls that are running now. This is used when a limit that the user has given to
   * Nest has cut a handler, because that handler's calls cannot be told from other calls.
   */
  giveUp(): void;
  /** For the log: the calls that the shutdown is waiting for now, and the longest that it will still wait. */
  awaitedCalls(): Required<Waiting>;
  /**
   * Stops following the calls, and returns what has become of them.
   *
   * @param cut The names of the sources' work that the report lists as cut. The result does not repeat them.
   */
  end(cut: string[]): CallsReport;
  /**
   * The `Origin` of a running hook that may be waiting for this provider, because it is the provider's own hook,
   * or the hook of one that injects it.
   */
  originAwaiting(provider: object | undefined): Origin | undefined;
}

export type CallsReport = Pick<
  ShutdownReport,
  'work' | 'stillRunning' | 'unansweredConnections' | 'stopFirst'
>;

/** How Nest's hooks get their turn before work is cut. calls/hook-turns.ts implements this interface. */
export interface Turns {
  /** Whether `give()` has been called. */
  readonly isTimeUp: boolean;
  /** The hooks that have got a turn, so that work may be about to react. */
  readonly given: ReadonlyMap<Step, unknown>;
  /** Starts the hooks that may end a long call. `onTurn` gets the name of each, and the names of those calls. */
  give(onTurn: (hook: string, calls: string[]) => void): void;
}

/**
 * The answers that Nest's hooks give to requests which have outlasted their time. calls/hook-effects.ts
 * implements this interface.
 */
export interface HookAnswers {
  /** The HTTP drain sets this when it leaves such requests open. */
  areExpected: boolean;
  /** Whether a hook is running that may answer one. */
  readonly mayComeNow: boolean;
  /** The HTTP drain sets this when one has got a good answer while `mayComeNow`. */
  hasNew: boolean;
}
