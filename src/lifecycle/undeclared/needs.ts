import { Components, type Component } from '../../engine/components.js';
import type { Graph } from '../../engine/step.js';

export interface ProviderGraph extends Graph {
  /** The nodes of the provider of a call. A transient provider has several. */
  nodesOf(provider: object): readonly object[];
}

/**
 * How a hook is related to a piece of work.
 *
 * - `own`: a hook of its provider, which may be what stops it, or what closes its connection.
 * - `injected`: a hook of something that its provider injects, directly or through others.
 * - `unknown`: the hook or the work belongs to no provider.
 */
export type Relation = 'own' | 'injected' | 'unknown';

/** Tells from the injections which work needs what a hook closes. */
export class Needs {
  readonly #graph: ProviderGraph;
  readonly #components: Components;
  readonly #ofProviders = new Map<object, { own: Component[]; injected: Set<Component> }>();
  readonly #ofHooks = new Map<object, Set<Component>>();

  constructor(graph: ProviderGraph) {
    this.#graph = graph;
    this.#components = new Components(graph);
  }

  /** Undefined if the work of `provider` needs nothing that a hook of `owner` closes. */
  relation(provider: object | undefined, owner: object | undefined): Relation | undefined {
    const node = owner && this.#graph.nodeOf(owner);
    if (!provider || !node) return 'unknown';
    const closed = this.#closedBy(node);
    const { own, injected } = this.#needsOf(provider);
    if (own.some((component) => closed.has(component))) return 'own';
    for (const component of closed) if (injected.has(component)) return 'injected';
    return undefined;
  }

  /** Whether a call of `caller` may have called `callee`. An outbound request has none, and any call may have sent it. */
  mayCall(caller: object, callee: object | undefined): boolean {
    if (!callee || caller === callee) return true;
    const { own, injected } = this.#needsOf(caller);
    return this.#needsOf(callee).own.some((one) => injected.has(one) || own.includes(one));
  }

  /** A module class closes its providers too, as TypeORM's does with the `DataSource`. */
  #closedBy(node: object): Set<Component> {
    if (!this.#ofHooks.has(node)) {
      const nodes = [node, ...this.#graph.membersOf(node)];
      this.#ofHooks.set(node, new Set(nodes.map((one) => this.#components.of(one))));
    }
    return this.#ofHooks.get(node)!;
  }

  #needsOf(provider: object): { own: Component[]; injected: Set<Component> } {
    if (!this.#ofProviders.has(provider)) {
      const own = this.#graph.nodesOf(provider).map((node) => this.#components.of(node));
      const injected = new Set(own.flatMap(({ dependencies }) => [...dependencies]));
      for (const { dependencies } of injected) for (const next of dependencies) injected.add(next);
      this.#ofProviders.set(provider, { own, injected });
    }
    return this.#ofProviders.get(provider)!;
  }
}
