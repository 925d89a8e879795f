// The core imports no feature. This is all that it asks of them, and module/coordinator.ts provides it.
import type { Provider } from '../nest-compat/providers.js';
import type { ShutdownReason } from '../process/reason.js';
import type { Entry } from '../tracking/entry.js';
import type { Clock } from '../util/clock.js';
import type { Engine } from './engine.js';
import type { Log } from './log.js';
import type { ShutdownReport } from './report/report.js';
import type { Waiting } from './report/shutdown-log.js';
import type { Settings } from './settings.js';
import type { Trigger } from './source.js';
import type { Graph, Step } from './step.js';

/** What a run and its shutdown use of the things that live as long as the application. */
export interface ApplicationParts {
  readonly clock: Clock;
  readonly log: Log;
  readonly settings: Settings;
  readonly providers: Graph & { readonly all: readonly Provider[] };
  /** Looks for instances that Nest has built without telling, such as transient ones. */
  findProviders(): void;
  /** Makes sources of the consumers and executors in providers' fields, and gives the hooks of the other objects there. */
  searchFields(): Step[];
  hooksOf(provider: Provider): Step[];
  /** The steps that run one hook in this shutdown. The last of them has the hook's place and outcome. */
  stepsForHook(hook: Step, shutdown: HookHost): Step[];
  /** The step that waits for the start-up, if that has not ended well. */
  startUpStep(reason: ShutdownReason): Step | undefined;
  /** Counts other code's signal or crash listener as a running call, for as long as `isWorking()`. */
  followListener(name: string, isWorking: () => boolean): void;
  createCallWaits(engine: Engine, trigger: Trigger): CallWaits;
}

/** What the steps of a hook use of their shutdown. */
export interface HookHost extends Trigger {
  readonly calls: CallWaits;
  /** Resolves when the shutdown has ended. */
  readonly ended: Promise<void>;
}

/** How one shutdown waits for the work that nobody has declared. calls/undeclared-drain.ts implements it. */
export interface CallWaits {
  /**
   * Begins to follow the calls that are running, and all that begin from now on.
   *
   * @param areLoops Whether the running calls are to count as loops, which only a hook can end.
   * @param lookAtSources Makes the work of the sources notice that it has been garbage-collected.
   */
  follow(areLoops: boolean, lookAtSources: () => void): void;
  /** The built-in steps that wait for connections, and for the last calls before the exit. */
  steps(): Step[];
  /** Drain's wait for running calls. The later phases repeat it for what their hooks have started. */
  drain(): Promise<void>;
  /** The same wait before Drain, for a fifth of `timeout` at most, or until `signal` fires. */
  drainBriefly(signal: AbortSignal): Promise<void>;
  /** If a step flushes or closes something, waits for the calls that need that. The step must then run at once. */
  before(step: Step): Promise<void> | undefined;
  /** Notes that a hook has returned, and so may have stopped its provider's loops. */
  hookEnded(hook: Step): void;
  /** Follows a call or an outbound request that a hook has left running. */
  addFromHook(entry: Entry): void;
  /**
   * Stops waiting for the calls that are running now. It is for when a limit that the user has given
   * to Nest has cut a handler, since nothing tells that handler's calls from others.
   */
  giveUp(): void;
  /** For the log: the calls that something is waiting for now, and the longest that it will. */
  awaitedCalls(): Required<Waiting>;
  /**
   * Stops following the calls, and says what has become of them.
   *
   * @param cut The work of sources that the report names as cut, and that is not named again.
   */
  end(cut: string[]): Pick<ShutdownReport, 'work' | 'stillRunning' | 'unansweredConnections'>;
}
