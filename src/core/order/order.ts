import { groupBy } from '../../util/group-by.js';
import type { Graph, Step } from '../step.js';
import type { Component, Components } from './components.js';

/** The rule that makes one step wait for another of its band. */
export type OrderRule = 'injection' | 'declaration' | 'module-class' | 'module-order';

/**
 * A vertex in the graph of a band: a step, or a junction, which has no step. A junction lets m steps wait for
 * n others through m + n edges instead of m × n.
 */
export interface Vertex {
  readonly step?: Step;
  /** The vertices that must end before this one starts. */
  readonly before: { readonly vertex: Vertex; readonly rule: OrderRule }[];
  /** The vertices that wait for this one. */
  readonly after: Vertex[];
}

/**
 * Orders the steps of one band as an acyclic graph. A vertex starts when all vertices in its `before` have
 * ended.
 */
export function orderBand(steps: readonly Step[], graph: Graph, components: Components): Vertex[] {
  const order = new OrderBuilder();
  const byOwner = new Map<object, Vertex[]>();
  const latest = new Map<object, Vertex>();
  const addTo = (owner: object, vertex: Vertex): Vertex => {
    const node = graph.nodeOf(owner) ?? owner;
    append(byOwner, node, vertex);
    if (vertex.step?.concurrent) return vertex;
    order.link(latest.get(node), vertex, 'declaration');
    latest.set(node, vertex);
    return vertex;
  };
  const ofHeld = groupBy(steps, ({ holders }) => holders);
  for (const step of ofHeld.get(undefined) ?? []) {
    const vertex = order.add(step);
    if (step.owner) addTo(step.owner, vertex);
  }
  // A junction marks the end of each holder's own steps.
  const held = [...ofHeld].flatMap(([holders, group]) =>
    holders ? { group, ends: holders.map((holder) => addTo(holder, order.add())) } : [],
  );
  order.linkInjections(byOwner, components);
  order.linkModuleClasses(byOwner, graph);
  for (const { group, ends } of held) order.insertAfter(ends, group);
  order.linkRanks();
  return order.vertices;
}

/** Counts how many predecessors of each vertex have ended, to tell which vertices may start. */
export class Countdown {
  readonly #ended = new Map<Vertex, number>();

  /** The vertices that may start because `vertex` has ended. */
  end(vertex: Vertex): Vertex[] {
    return vertex.after.filter((next) => {
      const ended = (this.#ended.get(next) ?? 0) + 1;
      this.#ended.set(next, ended);
      return ended === next.before.length;
    });
  }
}

/** Sorts the vertices topologically: each comes after all the vertices that it waits for. */
export function inRunningOrder(vertices: readonly Vertex[]): Vertex[] {
  const countdown = new Countdown();
  const sorted = vertices.filter(({ before }) => before.length === 0);
  for (const vertex of sorted) for (const next of countdown.end(vertex)) sorted.push(next);
  return sorted;
}

function append<K>(map: Map<K, Vertex[]>, key: K, vertex: Vertex): void {
  const vertices = map.get(key);
  if (vertices) vertices.push(vertex);
  else map.set(key, [vertex]);
}

class OrderBuilder {
  readonly vertices: Vertex[] = [];

  add(step?: Step): Vertex {
    const vertex = { step, before: [], after: [] };
    this.vertices.push(vertex);
    return vertex;
  }

  link(first: Vertex | undefined, then: Vertex, rule: OrderRule): void {
    if (!first) return;
    first.after.push(then);
    then.before.push({ vertex: first, rule });
  }

  /** Returns one vertex that ends when all of `vertices` have ended, or nothing if the list is empty. */
  join(vertices: readonly Vertex[], rule: OrderRule): Vertex | undefined {
    if (vertices.length <= 1) return vertices[0];
    const junction = this.add();
    for (const vertex of vertices) this.link(vertex, junction, rule);
    return junction;
  }

  /**
   * Puts a provider's steps before the steps of everything that it injects, also where the injection goes
   * through providers that have no step in this band.
   */
  linkInjections(byOwner: ReadonlyMap<object, Vertex[]>, components: Components): void {
    const own = new Map<Component, Vertex[]>();
    for (const [node, vertices] of byOwner) {
      for (const vertex of vertices) append(own, components.of(node), vertex);
    }
    const dependents = new Map<Component, Vertex[]>();
    for (const component of components.between(own.keys())) {
      const start = this.join(dependents.get(component) ?? [], 'injection');
      const vertices = own.get(component);
      for (const vertex of vertices ?? []) this.link(start, vertex, 'injection');
      const end = vertices ? this.join(vertices, 'injection') : start;
      if (!end) continue;
      for (const dependency of component.dependencies) append(dependents, dependency, end);
    }
  }

  /**
   * Puts a module class's steps after those of its providers, except for providers that already wait for it.
   */
  linkModuleClasses(byOwner: ReadonlyMap<object, Vertex[]>, graph: Graph): void {
    for (const [node, vertices] of byOwner) {
      const members = graph.membersOf(node).flatMap((member) => byOwner.get(member) ?? []);
      if (members.length === 0) continue;
      const followers = new Set(vertices);
      for (const { after } of followers) for (const next of after) followers.add(next);
      const start = this.join(
        members.filter((member) => !followers.has(member)),
        'module-class',
      );
      for (const vertex of vertices) this.link(start, vertex, 'module-class');
    }
  }

  /**
   * Adds steps that run side by side after all of `ends`, and before all else that follows any of those. If one
   * holder injects another, some of what follows the first comes before the second, and so before these steps.
   */
  insertAfter(ends: readonly Vertex[], steps: readonly Step[]): void {
    const earlier = new Set(ends);
    if (ends.length > 1)
      for (const { before } of earlier) for (const { vertex } of before) earlier.add(vertex);
    const reached = new Set(ends);
    for (const vertex of reached)
      if (earlier.has(vertex)) for (const next of vertex.after) reached.add(next);
    const start = this.join(ends, 'declaration');
    const vertices = steps.map((step) => this.add(step));
    for (const vertex of vertices) this.link(start, vertex, 'declaration');
    const end = this.join(vertices, 'injection');
    for (const next of reached) if (!earlier.has(next)) this.link(end, next, 'injection');
  }

  /**
   * Keeps Nest's order of modules: the steps of each rank wait for the steps of the rank before. If the other
   * rules put a step before a step of a lower rank, the first step moves to just before that lower rank. No
   * step is moved later, because it may use the providers that follow it through `moduleRef.get()`.
   */
  linkRanks(): void {
    const ranks = new Map<Vertex, number>();
    for (const vertex of inRunningOrder(this.vertices).reverse()) {
      const own = vertex.step?.rank ?? Infinity;
      const next = vertex.after.reduce((rank, one) => Math.min(rank, ranks.get(one)!), Infinity);
      // Ranks are whole numbers, so half a rank less means just before. A vertex with no rank passes `next`,
      // the lowest rank among the vertices that wait for it, on to its predecessors.
      ranks.set(vertex, own < Infinity && own > next ? Math.ceil(next) - 0.5 : Math.min(own, next));
    }
    const ranked = this.vertices.filter(({ step }) => step?.rank !== undefined);
    const groups = [...groupBy(ranked, (vertex) => ranks.get(vertex)!)].sort(([a], [b]) => a - b);
    let start: Vertex | undefined;
    for (const [, group] of groups) {
      for (const vertex of group) this.link(start, vertex, 'module-order');
      start = this.join(group, 'module-order');
    }
  }
}
