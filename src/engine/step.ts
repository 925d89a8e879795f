import { PHASES, type Phase } from './phase.js';
import type { ShutdownReason } from './reason.js';

/** What a shutdown hook is given. */
export interface ShutdownContext {
  /** Fires when the hook's time is up. The hook then has up to a second to unwind. */
  readonly signal: AbortSignal;
  readonly reason: ShutdownReason;
}

/** Steps of one phase and priority run stage by stage. */
export enum Stage {
  /** For built-in steps that run beside all other stages, so that a hook can help them to end. */
  Beside,
  /** Ordered by who injects whom. */
  Owned,
  Unowned,
  /** The stages from here on are for built-in steps that must follow all hooks. */
  AfterHooks,
  Later,
  Last,
}

/** The priority of built-in steps that end their phase. */
export const END_OF_PHASE = -Infinity;

/** One unit of a shutdown: a user's hook and a built-in feature alike. */
export interface Step {
  readonly name: string;
  readonly phase: Phase;
  readonly priority: number;
  /** By default `Owned` if the graph knows `owner`, else `Unowned`. */
  readonly stage?: Stage;
  readonly timeout?: number;
  /** The instance whose place in the injection order the step takes. */
  readonly owner?: object;
  /** Steps of one owner run one after the other, except those that set this. */
  readonly concurrent?: boolean;
  /** Steps with a rank run by rising rank, as far as the injection order allows. */
  readonly rank?: number;
  /** A failure is reported, but leaves the exit code alone. */
  readonly excused?: boolean;
  run(context: ShutdownContext): unknown;
  /**
   * Names the work that the step is waiting for. While there is none, its own `timeout` does not
   * count, and reaching the phase's limit is no failure, because nothing is cut.
   */
  pending?(): readonly string[];
  /** Called if its signal has fired, once its time to unwind is over. Must not throw. */
  giveUp?(): void;
  /** Whether the report omits the step when it ends well. For bookkeeping. */
  readonly quiet?: boolean;
}

/** Who injects whom. Nodes are owners, or anything that stands between two of them. */
export interface Graph {
  /** The node of an owner, if the graph has one. */
  nodeOf(owner: object): object | undefined;
  dependenciesOf(node: object): readonly object[];
  /** The owners that should go before this one where they can: a module's providers. */
  membersOf(node: object): readonly object[];
}

/** The steps of one phase, priority and stage. Bands run one after the other, but see `Beside`. */
export interface Band {
  readonly phase: Phase;
  readonly priority: number;
  readonly stage: Stage;
  readonly steps: Step[];
}

/** Negative if `a` runs before `b`. */
export function compareBands(a: Band, b: Band): number {
  if (a.phase !== b.phase) return PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase);
  return a.priority === b.priority ? a.stage - b.stage : b.priority - a.priority;
}

/** Whether `later` starts without waiting for `band`. */
export function runsBeside(band: Band, later: Band): boolean {
  return (
    band.stage === Stage.Beside && band.phase === later.phase && band.priority === later.priority
  );
}

/** Groups steps into bands, in the order in which those run. */
export function intoBands(steps: Iterable<Step>, graph: Graph): Band[] {
  const bands = new Map<string, Band>();
  for (const step of steps) {
    const { phase, priority, owner } = step;
    const stage = step.stage ?? (owner && graph.nodeOf(owner) ? Stage.Owned : Stage.Unowned);
    const key = `${phase} ${priority} ${stage}`;
    const band = bands.get(key) ?? { phase, priority, stage, steps: [] };
    band.steps.push(step);
    bands.set(key, band);
  }
  return [...bands.values()].sort(compareBands);
}
