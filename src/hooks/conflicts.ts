import { intoBands } from '../core/order/bands.js';
import { Components, type Component } from '../core/order/components.js';
import { isClosing, Phase } from '../core/phase.js';
import { END_OF_PHASE, type Graph, type Place, type Step } from '../core/step.js';
import { groupBy } from '../util/group-by.js';

/** A dependency's Close or Final hook that a phase or priority puts before its dependent's hook. */
export interface Conflict {
  readonly dependency: Step;
  readonly dependent: Step;
}

interface Placed {
  readonly step: Step;
  /** The number of the step's band. */
  readonly place: number;
}

/** Whether a hook's phase or priority can put it against the injection order. If none does, there is no conflict. */
export function hasExplicitOrder({ phase, priority }: Place): boolean {
  return phase === Phase.Final || (phase === Phase.Close && priority !== 0);
}

/** Gives, for each hook that runs too early, the last of the hooks that may still need it. */
export function findConflicts(steps: readonly Step[], graph: Graph): Conflict[] {
  const hooks = steps.filter((step) => step.owner && isClosing(step.phase));
  const components = new Components(graph);
  const placed = intoBands(hooks, graph)
    .flatMap((band, place) => band.steps.map((step) => ({ step, place })))
    .filter(({ step }) => graph.nodeOf(step.owner!));
  const own = groupBy(placed, ({ step }) => components.of(graph.nodeOf(step.owner!)!));

  const later = (a?: Placed, b?: Placed): Placed | undefined =>
    !a || (b && b.place > a.place) ? b : a;
  const conflicts: Conflict[] = [];
  const lastDependent = new Map<Component, Placed | undefined>();
  for (const component of components.between(own.keys())) {
    const dependent = lastDependent.get(component);
    let last = dependent;
    for (const hook of own.get(component) ?? []) {
      if (dependent && hook.place < dependent.place) {
        conflicts.push({ dependency: hook.step, dependent: dependent.step });
      }
      // Nest's own later hooks are late by Nest's choice, not by the user's.
      if (hook.step.priority !== END_OF_PHASE) last = later(last, hook);
    }
    for (const next of component.dependencies) {
      lastDependent.set(next, later(lastDependent.get(next), last));
    }
  }
  return conflicts;
}
