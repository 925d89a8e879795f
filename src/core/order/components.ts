import type { Graph } from '../step.js';

/**
 * A strongly connected component of the injection graph: the nodes of a `forwardRef` cycle, which all depend
 * on each other, or one node alone.
 */
export interface Component {
  readonly nodes: readonly object[];
  readonly dependencies: ReadonlySet<Component>;
  /** A topological index: a component's height is greater than the height of each of its dependencies. */
  readonly height: number;
}

interface Visit {
  readonly node: object;
  readonly edges: readonly object[];
  readonly index: number;
  low: number;
  nextEdge: number;
}

/** The injection graph with its cycles collapsed. Each node is visited once, when it is first needed. */
export class Components {
  readonly #graph: Graph;
  readonly #components = new Map<object, Component>();
  #count = 0;

  constructor(graph: Graph) {
    this.#graph = graph;
  }

  of(node: object): Component {
    if (!this.#components.has(node)) this.#explore(node);
    return this.#components.get(node)!;
  }

  /** The given components and those on any path between them, dependents first. */
  between(ends: Iterable<Component>): Component[] {
    const found = new Set(ends);
    let floor = Infinity;
    for (const { height } of found) floor = Math.min(floor, height);
    for (const { dependencies } of found) {
      for (const dependency of dependencies) if (dependency.height > floor) found.add(dependency);
    }
    return [...found].sort((a, b) => b.height - a.height);
  }

  /** Tarjan's algorithm, with an explicit stack so that a long chain cannot overflow the call stack. */
  #explore(root: object): void {
    const visits = new Map<object, Visit>();
    const unassigned: Visit[] = [];
    const path: Visit[] = [];
    const enter = (node: object): void => {
      const index = unassigned.length;
      const edges = this.#graph.dependenciesOf(node);
      const visit = { node, edges, index, low: index, nextEdge: 0 };
      visits.set(node, visit);
      unassigned.push(visit);
      path.push(visit);
    };

    enter(root);
    for (let visit = path.at(-1); visit; visit = path.at(-1)) {
      const target = visit.edges[visit.nextEdge++];
      if (target === undefined) {
        path.pop();
        if (visit.low === visit.index) this.#collapse(unassigned.splice(visit.index));
        else path.at(-1)!.low = Math.min(path.at(-1)!.low, visit.low);
      } else if (!this.#components.has(target)) {
        const seen = visits.get(target);
        if (seen) visit.low = Math.min(visit.low, seen.index);
        else enter(target);
      }
    }
  }

  #collapse(members: readonly Visit[]): void {
    const dependencies = new Set<Component>();
    const component = {
      nodes: members.map(({ node }) => node),
      dependencies,
      height: this.#count++,
    };
    for (const node of component.nodes) this.#components.set(node, component);
    for (const { edges } of members) {
      for (const target of edges) dependencies.add(this.#components.get(target)!);
    }
    dependencies.delete(component);
  }
}
