import { Components, type Component } from '../core/order/components.js';
import type { Graph } from '../core/step.js';

export interface ProviderGraph extends Graph {
  /** The nodes of the provider of a call. A transient provider has several. */
  nodesOf(provider: object): readonly object[];
}

/**
 * How a hook is related to a piece of work.
 *
 * - `own`: a hook of its provider, which may be what stops it, or what closes its connection.
 * - `injected`: a hook of something that its provider injects, directly or through others.
 * - `unknown`: it may be either, as when the hook or the work belongs to no provider.
 */
export type Relation = 'own' | 'injected' | 'unknown';

/** How one hook is related to the work of any provider. Undefined if it closes nothing that this needs. */
export type RelationTo = (provider: object | undefined) => Relation | undefined;

/** The exit closes all that any work needs. */
export const EXIT: RelationTo = () => 'injected';

/** Tells from the injections which work needs what a hook closes. */
export class DependencyIndex {
  readonly #graph: ProviderGraph;
  readonly #components: Components;
  readonly #ofProviders = new Map<object, { own: Component[]; injected: Set<Component> }>();

  constructor(graph: ProviderGraph) {
    this.#graph = graph;
    this.#components = new Components(graph);
  }

  /** How a hook of `owner` is related to the work of any provider. */
  ofHook(owner: object | undefined): RelationTo {
    const node = owner && this.#graph.nodeOf(owner);
    if (!node) return () => 'unknown';
    let closed: Component[] | undefined;
    return (provider) => {
      if (!provider) return 'unknown';
      // A module class closes its providers too, as TypeORM's does with the `DataSource`.
      closed ??= [node, ...this.#graph.membersOf(node)].map((one) => this.#components.of(one));
      const { own, injected } = this.#needsOf(provider);
      const isOwn = closed.some((component) => own.includes(component));
      if (!closed.some((component) => injected.has(component))) return isOwn ? 'own' : undefined;
      return isOwn ? 'unknown' : 'injected';
    };
  }

  /** Whether a call of `caller` may have called `callee`. An outbound request has none, and any call may have sent it. */
  mayCall(caller: object, callee: object | undefined): boolean {
    if (!callee || caller === callee) return true;
    const { own, injected } = this.#needsOf(caller);
    return this.#needsOf(callee).own.some((one) => injected.has(one) || own.includes(one));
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
