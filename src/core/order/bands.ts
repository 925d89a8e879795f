import { PHASES, type Phase } from '../phase.js';
import { Stage, type Graph, type Step } from '../step.js';

/** The steps of one phase, priority and stage. Bands run one after the other, but see `Beside`. */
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
    band.stage === Stage.Beside && band.phase === later.phase && band.priority === later.priority
  );
}

/** Steps, grouped into bands as they arrive. */
export class Bands {
  readonly #graph: Graph;
  readonly #byPlace = new Map<string, Band>();
  /** The last to run comes first, so that taking the next one moves nothing. */
  readonly #sorted: Band[] = [];

  constructor(graph: Graph) {
    this.#graph = graph;
  }

  /** The band that runs next. */
  get next(): Band | undefined {
    return this.#sorted.at(-1);
  }

  add(step: Step): void {
    const { phase, priority, owner } = step;
    const stage = step.stage ?? (owner && this.#graph.nodeOf(owner) ? Stage.Owned : Stage.Unowned);
    const band = { phase, priority, stage, steps: [step] };
    const known = this.#byPlace.get(keyOf(band));
    if (known) return void known.steps.push(step);
    const lastLater = this.#sorted.findLastIndex((other) => compareBands(other, band) > 0);
    this.#sorted.splice(lastLater + 1, 0, band);
    this.#byPlace.set(keyOf(band), band);
  }

  /** Removes the next band. A step that arrives later for its place begins a new one. */
  take(): Band | undefined {
    const band = this.#sorted.pop();
    if (band) this.#byPlace.delete(keyOf(band));
    return band;
  }
}

const keyOf = ({ phase, priority, stage }: Band): string => `${phase} ${priority} ${stage}`;

/** Groups steps into bands, in the order in which those run. */
export function intoBands(steps: Iterable<Step>, graph: Graph): Band[] {
  const bands = new Bands(graph);
  for (const step of steps) bands.add(step);
  const inOrder: Band[] = [];
  while (bands.next) inOrder.push(bands.take()!);
  return inOrder;
}
