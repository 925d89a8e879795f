import type { ShutdownReason } from '../process/reason.js';
import { isClosing, type Phase } from './phase.js';

/** What a shutdown hook is given. */
export interface ShutdownContext {
  /** Fires when the hook's time is up. The hook then has up to a second to unwind. */
  readonly signal: AbortSignal;
  /** What began the shutdown. */
  readonly reason: ShutdownReason;
}

/** Steps of one phase and priority run stage by stage. */
export enum Stage {
  /** For built-in steps that run beside all other stages, so that a hook can help them to end. */
  Beside,
  /** Ordered by who injects whom. */
  Owned,
  Unowned,
  /** For built-in steps that follow the hooks. `End + 1` follows `End`, and so on. */
  End,
}

/** The priority of built-in steps that end their phase. */
export const END_OF_PHASE = -Infinity;

/** Where a step stands in the order. */
export interface Place {
  readonly phase: Phase;
  readonly priority: number;
  /** By default `Owned` if the graph knows the step's `owner`, else `Unowned`. */
  readonly stage?: Stage;
}

/** One unit of a shutdown: a user's hook and a built-in wait alike. */
export interface Step extends Place {
  readonly name: string;
  run(context: ShutdownContext): unknown;
  /** Its own time limit, which is read when it begins. The deadline may allow it less. */
  readonly timeout?: number;
  /** Whether that limit is the library's, so that the log must not advise raising it. */
  readonly isTimeoutFixed?: boolean;
  /** For the log's countdown, if the step ends by itself before its limit: the time until then. */
  leftMs?(): number;

  // Its order among the steps of its band.
  /** The instance whose place in the injection order the step takes. */
  readonly owner?: object;
  /** Steps of one owner run one after the other, except those that set this. */
  readonly concurrent?: boolean;
  /** Steps with a rank, a whole number from 0, run by rising rank. One moves up if it injects one of a lower rank. */
  readonly rank?: number;

  // The work that it waits for, if it does.
  /**
   * Names that work. While there is none, its own `timeout` does not count, and reaching the
   * phase's limit is no failure, because nothing is cut.
   */
  pending?(): readonly string[] | undefined;
  /** Called when its signal has fired. */
  abort?(reason: unknown): void;
  /** Called if its signal has fired, once its time to unwind is over. It may say what that has lost. */
  giveUp?(): string | void;

  // How it is reported.
  /** Whether it is the user's code, which fails if it ends late because it has blocked the event loop. */
  readonly isHook?: boolean;
  /** Whether the plan omits it, and the report too unless it fails or it alone takes time. */
  readonly quiet?: boolean;
  /** A failure is reported, but leaves the exit code alone. */
  readonly ignoreFailure?: boolean;
  /** The phase in which the source that it waits for is stopped. A hook that has it starts at the trigger. */
  readonly stopsIn?: Phase;
  /** Whether it waits for work that an integration has found, which Nest alone would not wait for. */
  readonly isDiscovered?: boolean;
  /** Set on a hook that the option `stopFirst` could move: its provider's name, as that option takes it. */
  readonly stopFirstName?: string;
}

/** Whether it is a hook of the phases in which providers close. */
export function closesSomething({ isHook, phase }: Step): boolean {
  return Boolean(isHook) && isClosing(phase);
}

/** Who injects whom. Nodes are owners, or anything that stands between two of them. */
export interface Graph {
  /** The node of an owner, if the graph has one. */
  nodeOf(owner: object): object | undefined;
  dependenciesOf(node: object): readonly object[];
  /** The owners that should go before this one where they can: a module's providers. */
  membersOf(node: object): readonly object[];
}
