// The core imports no feature. These interfaces are all that the core needs from the features, and
// module/coordinator.ts provides them.
import type { Provider } from '../nest-compat/providers.js';
import type { ShutdownReason } from '../process/reason.js';
import type { Origin } from '../tracking/origin.js';
import type { Clock } from '../util/clock.js';
import type { Engine } from './engine.js';
import type { Log } from './log.js';
import type { ShutdownReport } from './report/report.js';
import type { Waiting } from './report/shutdown-log.js';
import type { Settings } from './settings.js';
import type { Source, StopContext } from './source.js';
import type { Graph, Place, Step } from './step.js';

/** The parts that live as long as the application, as far as a run and its shutdown use them. */
export interface ApplicationParts {
  readonly clock: Clock;
  readonly log: Log;
  readonly settings: Settings;
  /** The `ShutdownService` that providers inject. */
  readonly service: object;
  readonly providers: Graph & { readonly all: readonly Provider[] };
  /** Looks for instances that Nest has built without our noticing, such as those of transient providers. */
  findProviders(): void;
  /**
   * Searches the providers' fields. The consumers and executors there become sources, and the hooks of the
   * other objects there are returned.
   *
   * @param known The objects whose hooks have been returned before. It is added to.
   */
  searchFields(known: Set<object>): Step[];
  /** The hooks that leave their place to run after a hook of Nest's, each with its new place. */
  placesOf(steps: readonly Step[]): ReadonlyMap<Step, Place>;
  hooksOf(provider: Provider): Step[];
  /** The steps that run one hook in this shutdown. The last step has the hook's place and its outcome. */
  stepsForHook(hook: Step, shutdown: HookHost): Step[];
  /** The step that waits for the start-up, if the start-up is still running or its build has failed. */
  startUpStep(reason: ShutdownReason): Step | undefined;
  /** Counts other code's signal or crash listener as a running call, for as long as `isWorking()`. */
  followListener(name: string, isWorking: () => boolean): void;
  createWaits(engine: Engine, trigger: StopContext): WorkWaits;
}

/** The parts of a shutdown that the steps of a hook use. */
export interface HookHost extends StopContext {
  readonly waits: WorkWaits;
  /** Resolves when the shutdown has ended. */
  readonly ended: Promise<void>;
}

/** The time limits of the work that sources have after Drain. drain.ts implements this interface. */
export interface LaterLimits {
  /** Makes sure that the source gives up on its work when its time is up. */
  limit(source: Source): void;
  /** Whether a source is giving up on its work, and may still be saving some. */
  readonly isGivingUp: boolean;
}

/**
 * How one shutdown waits for the work in its ledger: that of the sources, and the calls, outbound requests and
 * queries that nobody has declared. calls/waits.ts implements this interface.
 */
export interface WorkWaits {
  readonly turns: Turns;
  readonly answers: HookAnswers;
  /** Whether a hook has begun that may close something. */
  readonly hasClosed: boolean;
  /**
   * Begins to follow the undeclared work that is running, and all that begins from now on.
   *
   * @param areLoops Whether the running calls are to count as loops, which only a hook can end.
   */
  follow(areLoops: boolean, limits: LaterLimits): void;
  /** The same for the work of a source. */
  followSource(source: Source): void;
  /**
   * Returns a promise if a hook or a worker is yet to end whose provider may give the source work. It resolves
   * once those have ended, and so has the work of all such providers.
   */
  whileFed(source: Source): Promise<void> | undefined;
  /** The built-in steps that wait for connections, and for the last calls before the exit. */
  steps(): Step[];
  /** Drain's wait. The later phases repeat it for what their hooks have started. */
  drain(): Promise<void>;
  /**
   * If the step flushes or closes something, waits for the work that needs that resource. The caller must
   * then run the step at once.
   */
  before(step: Step): Promise<void> | undefined;
  /** Notes that a hook has returned, and so may have stopped its provider's loops. */
  hookEnded(hook: Step): void;
  /**
   * Stops waiting for the calls that are running now. This is used when a limit that the user has given to
   * Nest has cut a handler, because that handler's calls cannot be told from other calls.
   */
  giveUp(): void;
  /** For the log: the calls that the shutdown is waiting for now, and the longest that it will still wait. */
  awaitedCalls(): Required<Waiting>;
  /**
   * Stops following the work, and returns what has become of it.
   *
   * @param isExiting Whether the process exits next, and drops what is left.
   */
  end(isExiting: boolean): WorkReport;
  /**
   * The `Origin` of a running hook that may be waiting for this provider, because it is the provider's own hook,
   * or the hook of one that injects it.
   */
  originAwaiting(provider: object | undefined): Origin | undefined;
}

export type WorkReport = Pick<
  ShutdownReport,
  | 'work'
  | 'stillRunning'
  | 'unansweredConnections'
  | 'unansweredAddresses'
  | 'stopFirst'
  | 'leftAtExit'
>;

/** How Nest's hooks get their turn before work is cut. calls/hook-turns.ts implements this interface. */
export interface Turns {
  /** Whether `give()` has been called. */
  readonly isTimeUp: boolean;
  /** The hooks that have got a turn. While there are any, the waits go on, so that the work can react to them. */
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
