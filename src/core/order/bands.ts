import { groupBy } from '../../util/group-by.js';
import { PHASES, type Phase } from '../phase.js';
import { Stage, type Graph, type Step } from '../step.js';

/**
 * A band is the set of steps that have the same phase, priority and stage. Bands run one after the other,
 * except that a band of `Stage.ConcurrentWithHooks` overlaps the later stages of its phase and priority. order.ts
 * orders the steps inside a band.
 */
export interface Band {
  readonly phase: Phase;
  readonly priority: number;
  readonly stage: Stage;
  readonly steps: Step[];
}

/** Negative if `a` runs before `b`. */
function compareBands(a: Band, b: Band): number {
  if (a.phase !== b.phase) return PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase);
  return a.priority === b.priority ? a.stage - b.stage : b.priority - a.priority;
}

/** Whether `later` starts without waiting for `band`. */
export function runsBeside(band: Band, later: Band): boolean {
  return (
    band.stage === Stage.ConcurrentWithHooks &&
    band.phase === later.phase &&
    band.priority === later.priority
  );
}

/** Groups steps into bands, and returns the bands in the order in which they run. */
export function intoBands(steps: Iterable<Step>, graph: Graph): Band[] {
  const stageOf = ({ stage, owner }: Step): Stage =>
    stage ?? (owner && graph.nodeOf(owner) ? Stage.Owned : Stage.Unowned);
  const groups = groupBy(steps, (step) => `${step.phase} ${step.priority} ${stageOf(step)}`);
  const bands = [...groups.values()].map((group) => {
    const { phase, priority } = group[0]!;
    return { phase, priority, stage: stageOf(group[0]!), steps: group };
  });
  return bands.sort(compareBands);
}
