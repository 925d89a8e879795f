import { announceLimit, stepLimit, type Limits } from '../limits.js';
import { intoBands, runsBeside, type Band } from '../order/bands.js';
import { Components } from '../order/components.js';
import { inRunningOrder, orderBand, type OrderRule, type Vertex } from '../order/order.js';
import { Phase, PHASES } from '../phase.js';
import { END_OF_PHASE, Stage, type Graph, type Step } from '../step.js';
import type { PlanData, PlannedStep, Wait, WaitReason } from './plan-data.js';
import { planAsMermaid, planAsText } from './plan-formats.js';

/** What a shutdown would do now. It is plain data for `JSON.stringify`, and `String(plan)` is text. */
export interface ShutdownPlan extends PlanData {
  toString(): string;
  /** The source of a Mermaid flowchart. */
  toMermaid(): string;
}

/**
 * How many predecessors the plan lists for a step. With no limit, thousands of steps that each wait for
 * thousands would make a plan of gigabytes.
 */
const MAX_WAITS = 10;

export function createPlan(steps: readonly Step[], graph: Graph, limits: Limits): ShutdownPlan {
  const components = new Components(graph);
  const bands = intoBands(
    steps.filter((step) => !step.quiet),
    graph,
  );
  const planned = new Map<Vertex, PlannedStep>();
  const waitFor = (vertex: Vertex, why: WaitReason): Wait => {
    const { id, name } = planned.get(vertex)!;
    return { id, name, why };
  };

  const phases = PHASES.map((phase) => {
    const longest = stepLimit(limits, limits.timeout, phase);
    const phaseSteps: PlannedStep[] = [];
    // The bands that no later band has waited for yet, each with its last steps.
    let open: { band: Band; last: Vertex[] }[] = [];
    // What a step waits for if it has no predecessor in its own band: the last steps of earlier bands.
    let barrier: Wait[] = [];

    for (const band of bands.filter((candidate) => candidate.phase === phase)) {
      const awaited = open.filter((earlier) => !runsBeside(earlier.band, band));
      if (awaited.length > 0) {
        open = open.filter((earlier) => !awaited.includes(earlier));
        barrier = awaited.flatMap((earlier) =>
          earlier.last
            .slice(0, MAX_WAITS + 1)
            .map((vertex) => waitFor(vertex, whyAfter(earlier.band, band))),
        );
      }
      const vertices = inRunningOrder(orderBand(band.steps, graph, components));
      const nearest = new Map<Vertex, Map<Vertex, OrderRule>>();
      for (const vertex of vertices) {
        const before = stepsBefore(vertex, nearest);
        nearest.set(vertex, before);
        if (!vertex.step) continue;
        const waits = before.size > 0 ? [...before].map(([v, rule]) => waitFor(v, rule)) : barrier;
        const { timeout = Infinity, keepsServing } = vertex.step;
        const ofPhase = phase === Phase.Announce ? announceLimit(limits, keepsServing) : Infinity;
        const plannedStep = {
          id: planned.size,
          name: vertex.step.name,
          priority: band.priority === END_OF_PHASE ? 0 : band.priority,
          limitMs: Math.round(Math.min(timeout, ofPhase, longest)),
          ...(vertex.step.stopsIn && { stopsIn: vertex.step.stopsIn }),
          ...(vertex.step.stopFirstName && { mayStartEarly: true }),
          waitsFor: waits.slice(0, MAX_WAITS),
          ...(waits.length > MAX_WAITS && { waitsForMore: true }),
        };
        planned.set(vertex, plannedStep);
        phaseSteps.push(plannedStep);
      }
      open.push({ band, last: lastSteps(vertices) });
    }
    return { phase, steps: phaseSteps };
  });

  const { timeout: timeoutMs, reserve: reserveMs, readinessDelay: readinessDelayMs } = limits;
  const plan = { timeoutMs, reserveMs, readinessDelayMs, phases };
  return Object.defineProperties(plan, {
    toString: { value: () => planAsText(plan) },
    toMermaid: { value: () => planAsMermaid(plan) },
  }) as PlanData as ShutdownPlan;
}

function whyAfter(earlier: Band, band: Band): WaitReason {
  if (band.priority === END_OF_PHASE) return 'sequence';
  if (band.priority !== earlier.priority) return 'priority';
  return band.stage === Stage.Unowned ? 'no-owner' : 'sequence';
}

/**
 * The nearest steps that `vertex` waits for, looking through junctions. It returns at most one more than the
 * plan shows, which is enough to set `waitsForMore`.
 */
function stepsBefore(
  vertex: Vertex,
  nearest: ReadonlyMap<Vertex, Map<Vertex, OrderRule>>,
): Map<Vertex, OrderRule> {
  const found = new Map<Vertex, OrderRule>();
  for (const { vertex: earlier, rule: direct } of vertex.before) {
    for (const [step, rule] of earlier.step
      ? [[earlier, direct] as const]
      : nearest.get(earlier)!) {
      if (found.has(step) ? rule === 'injection' : found.size <= MAX_WAITS) found.set(step, rule);
    }
  }
  return found;
}

/** The last steps of a band: those that no other step of the band waits for. */
function lastSteps(inOrder: readonly Vertex[]): Vertex[] {
  const awaited = new Set<Vertex>();
  for (const vertex of inOrder.toReversed()) {
    if (vertex.after.some((next) => next.step || awaited.has(next))) awaited.add(vertex);
  }
  return inOrder.filter((vertex) => vertex.step && !awaited.has(vertex));
}
