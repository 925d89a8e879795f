// Finds the hooks whose phase or priority makes a provider close before another provider that injects it.
import { intoBands } from '../core/order/bands.js';
import { Components, type Component } from '../core/order/components.js';
import { isClosing } from '../core/phase.js';
import { END_OF_PHASE, type Graph, type Step } from '../core/step.js';
import { groupBy } from '../util/group-by.js';

/** A dependency's Close or Final hook that a phase or priority puts before its dependent's hook. */
export interface Conflict {
  readonly dependency: Step;
  readonly dependent: Step;
}

interface Placed {
  readonly step: Step;
  /** The position of the step's band in the order. A band is the steps of one phase, priority and stage. */
  readonly place: number;
}

/**
 * Returns a conflict for each hook that runs too early. Its `dependent` is the last hook to run among those
 * that may still need the early hook's provider.
 */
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
  // For each component of the graph, the last hook to run among all providers that inject it, directly or
  // not. The loop visits dependents first, and passes that hook on to their dependencies.
  const lastDependent = new Map<Component, Placed | undefined>();
  for (const component of components.between(own.keys())) {
    const dependent = lastDependent.get(component);
    let last = dependent;
    for (const hook of own.get(component) ?? []) {
      if (dependent && hook.place < dependent.place) {
        conflicts.push({ dependency: hook.step, dependent: dependent.step });
      }
      // `beforeApplicationShutdown` and `onApplicationShutdown` run last by Nest's choice, not the user's, so
      // they cause no conflict here. after-nest-hooks.ts deals with them.
      if (hook.step.priority !== END_OF_PHASE) last = later(last, hook);
    }
    for (const next of component.dependencies) {
      lastDependent.set(next, later(lastDependent.get(next), last));
    }
  }
  return conflicts;
}
