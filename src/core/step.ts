import type { ShutdownReason } from '../process/reason.js';
import type { Origin } from '../tracking/origin.js';
import { isClosing, type Phase } from './phase.js';

/** What a shutdown hook is given. */
export interface ShutdownContext {
  /** Fires when the hook's time is up. The hook then has up to a second to clean up. */
  readonly signal: AbortSignal;
  /** What began the shutdown. */
  readonly reason: ShutdownReason;
}

/**
 * A stage subdivides the steps that have the same phase and priority. Stages run in the order listed here.
 * The steps that share a phase, a priority and a stage form a band (see order/bands.ts).
 */
export enum Stage {
  /** For built-in steps that the later stages do not wait for, so that a hook can help such a step to end. */
  ConcurrentWithHooks,
  /** For steps whose `owner` is in the injection graph. They are ordered by who injects whom. */
  Owned,
  /** For steps that have no `owner`, or whose `owner` is not in the injection graph. */
  Unowned,
  /** For built-in steps that follow the hooks. `End + 1` follows `End`, and so on. */
  End,
}

/** The priority of the built-in steps that run last in their phase. */
export const END_OF_PHASE = -Infinity;

/** A step's position in the shutdown: by phase, then by priority (highest first), then by stage. */
export interface Place {
  readonly phase: Phase;
  readonly priority: number;
  /** By default `Owned` if the graph knows the step's `owner`, else `Unowned`. */
  readonly stage?: Stage;
}

/**
 * A step is the unit that a shutdown orders, limits in time and reports. It is a user's hook, one of Nest's
 * hooks, or a built-in action such as the wait for HTTP requests.
 */
export interface Step extends Place {
  readonly name: string;
  run(context: ShutdownContext): unknown;
  /** The step's own time limit, which is read when the step begins. The deadline may allow less. */
  readonly timeout?: number;
  /** Whether the library has chosen `timeout`, so that no option changes it. */
  readonly isTimeoutFixed?: boolean;
  /** Whether the step only keeps the listeners open. It may then outlast the hooks of Announce. */
  readonly keepsServing?: boolean;
  /** For a step that ends by itself before its limit: the time until then, for the log's countdown. */
  leftMs?(): number;

  // The step's order among the other steps of its band.
  /** The instance whose place in the injection order the step takes. */
  readonly owner?: object;
  /**
   * For the hook of an object in a field: the providers that hold the object. The first is the `owner`. Steps that
   * have the same array here run side by side, after the hooks of all those providers.
   */
  readonly holders?: readonly object[];
  /** Steps of one owner run one after the other, except those that set this. */
  readonly concurrent?: boolean;
  /**
   * For Nest's hooks: the position of the provider's module in Nest's order of modules, as a whole
   * number. Lower ranks run first. A step runs earlier than its rank if its owner injects the owner of a step
   * with a lower rank.
   */
  readonly rank?: number;

  // For a step that waits for work, such as requests or jobs.
  /**
   * The names of the work that the step is waiting for. While the list is empty, the step's own `timeout`
   * does not count, and reaching the phase's limit is no failure, because nothing is cut.
   */
  pending?(): readonly string[] | undefined;
  /** Called when the step's time is up and its signal has fired. */
  abort?(reason: unknown): void;
  /**
   * Called after `abort`, when the step's time to unwind is over. It may return a description of what was
   * lost, which is added to the step's error message.
   */
  giveUp?(): string | void;
  /**
   * Called after `giveUp`, if the step has timed out. It resolves, later in the shutdown, to whether a hook has
   * ended the work after all. The step is reported only then, and does not hold back the steps after it.
   */
  reprieve?(): Promise<boolean>;
  /** Whether the step has jobs to hand back. It then waits for as long as their calls would be awaited. */
  hasJobs?(): boolean;

  // For a step that calls the user's callbacks, such as a source's `finish` or a task's `onAbandoned`.
  /**
   * Whether there is a callback to call. It may need any provider that injects `subject`, and all that those
   * inject. With no `subject`, it may need anything.
   */
  hasCallbacks?(): boolean;
  /** The executor that refuses tasks from this step on. */
  readonly subject?: object;

  // How the step is reported.
  /** Whether the step is the user's code. A hook that blocks the event loop past its limit times out. */
  readonly isHook?: boolean;
  /** For a hook that is a method: its `Class.method`, whatever name the step has been given. */
  readonly methodName?: string;
  /** What follows "Waiting for" in the log, in place of the step's name and its pending work. */
  readonly waitName?: string | undefined;
  /**
   * Whether the plan leaves the step out. The report leaves it out too, unless the step fails or the shutdown
   * spends time waiting for this step alone.
   */
  readonly quiet?: boolean;
  /** Whether a quiet step runs beside the plan, so that the shutdown never waits for it as such. */
  readonly isAside?: boolean;
  /** A failure is reported, but leaves the exit code alone. */
  readonly ignoreFailure?: boolean;
  /**
   * For a step that waits for a source: the phase in which that source is stopped. A hook that has this field
   * starts at the trigger, because the option `stopFirst` names its provider.
   */
  readonly stopsIn?: Phase;
  /**
   * Whether the step waits for work that an integration has found, which Nest alone would not wait for. A
   * test's `close()` gives such a step only `Budget.testCloseMs`.
   */
  readonly isDiscovered?: boolean;
  /**
   * Set on a hook that the option `stopFirst` could move: the provider's name, as that option takes it. Only
   * such a hook can have its turn when the time is up.
   */
  readonly stopFirstName?: string;
  /** For a hook: returns the `Origin` of its work, from its start until it has returned. */
  origin?(): Origin | undefined;
}

/** Whether the step is a hook in Close or Final, the phases in which providers close. */
export function closesSomething({ isHook, phase }: Step): boolean {
  return Boolean(isHook) && isClosing(phase);
}

/**
 * The injection graph. A node is the owner of a step, or anything on the injection path between two owners.
 */
export interface Graph {
  /** The node of an owner, if the graph has one. */
  nodeOf(owner: object): object | undefined;
  dependenciesOf(node: object): readonly object[];
  /** For a module class: the module's providers, whose steps go before the class's own where they can. */
  membersOf(node: object): readonly object[];
}
