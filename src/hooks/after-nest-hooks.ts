// A provider closes after everything that injects it. But Nest runs `beforeApplicationShutdown` and
// `onApplicationShutdown` after the default place of our own hooks. So a hook of ours moves behind such a hook of a
// provider that injects it, unless that would take it past something which it needs itself.
import { DependencyIndex, type ProviderGraph } from '../calls/dependency-index.js';
import { Phase } from '../core/phase.js';
import { END_OF_PHASE, type Place, type Step } from '../core/step.js';
import { groupBy } from '../util/group-by.js';
import type { Conflict } from './conflicts.js';

export interface Placement {
  /** The new place of each hook that moves. */
  readonly places: Map<Step, Place>;
  /** The hooks of ours that cannot move, each with the hook of Nest's that may find its provider closed. */
  readonly conflicts: Conflict[];
}

const isOfNest = ({ rank }: Step): boolean => rank !== undefined;

export function placeAfterNestHooks(steps: readonly Step[], graph: ProviderGraph): Placement {
  const closing = steps.filter((one) => one.isHook && one.phase === Phase.Close && !one.stopsIn);
  // Steps that share their `holders` have the same place, and there may be thousands. The first stands for all.
  const groups = groupBy(closing, (step) => step.holders ?? step);
  const hooks = [...groups.values()].map(([first]) => first!);
  const index = new DependencyIndex(graph);
  const lastFirst = hooks
    .filter(({ priority }) => priority === END_OF_PHASE)
    .sort((a, b) => b.stage! - a.stage!);
  const wanted = hooks.flatMap((dependency) => {
    const injectsIt = (user: Step): boolean =>
      ['injected', 'unknown'].includes(index.betweenSteps(dependency, user)!);
    const dependent =
      !isOfNest(dependency) && graph.nodeOf(dependency.owner ?? {}) && lastFirst.find(injectsIt);
    return dependent ? { dependency, dependent } : [];
  });

  const stages = new Map<Step, number>();
  for (const { dependency, dependent } of wanted) {
    if (dependency.priority === 0) stages.set(dependency, dependent.stage!);
  }
  /** Whether the hook, in this stage, would run after or beside one that may close what it uses. */
  const passesItsNeed = (hook: Step, stage: number): boolean =>
    hooks.some((other) => {
      const itsStage = stages.get(other) ?? other.stage ?? 0;
      if (itsStage > stage || other.priority > 0 || followers.includes(other)) return false;
      if (itsStage === stage && stages.has(other)) return false;
      const relation = index.betweenSteps(other, hook);
      // Within a stage, a provider goes before those that it injects, and before the class of its own module.
      const isModule = graph.membersOf(other.owner!).length > 0;
      return relation && !(itsStage === stage && relation === (isModule ? 'own' : 'injected'));
    });
  // The hooks of a lower priority, and those with no owner, run after the default ones, and so move with them.
  const followers = hooks.filter(
    (hook) =>
      !isOfNest(hook) &&
      (hook.priority < 0 || (hook.priority === 0 && !graph.nodeOf(hook.owner ?? {}))),
  );
  for (let size = Infinity; stages.size < size;) {
    size = stages.size;
    for (const [hook, stage] of stages) if (passesItsNeed(hook, stage)) stages.delete(hook);
  }
  const last = Math.max(...new Set(stages.values()));
  const priorities = [...new Set(followers.map(({ priority }) => priority))].sort((a, b) => b - a);
  const stageOf = ({ priority }: Step): number =>
    last + (priorities.indexOf(priority) + 1) / (priorities.length + 1);
  const isHeldBack = (hook: Step): boolean =>
    hooks.some(
      (other) => isOfNest(other) && (other.stage ?? 0) <= last && index.betweenSteps(other, hook),
    );
  if (followers.some(isHeldBack)) stages.clear();
  if (stages.size > 0) for (const hook of followers) stages.set(hook, stageOf(hook));

  const places = new Map<Step, Place>();
  for (const [hook, stage] of stages) {
    const place = { phase: Phase.Close, priority: END_OF_PHASE, stage };
    for (const step of groups.get(hook.holders ?? hook)!) places.set(step, place);
  }
  const isTooEarly = ({ dependency, dependent }: Conflict): boolean =>
    (stages.get(dependency) ?? 0) < dependent.stage!;
  return { places, conflicts: wanted.filter(isTooEarly) };
}
