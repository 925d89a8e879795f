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

/** How one hook is related to the work of any provider. */
export interface RelationTo {
  /** Gives `undefined` if the hook closes nothing that this provider needs. */
  (provider: object | undefined): Relation | undefined;
  /** If set, the hook is related to no provider other than these, so that no other has to be looked at. */
  readonly concerned?: () => Iterable<object | undefined>;
}

/** The exit closes all that any work needs. */
export const EXIT: RelationTo = () => 'injected';

/** Tells from the injections which work needs what a hook closes. */
export class DependencyIndex {
  readonly #graph: ProviderGraph;
  readonly #components: Components;
  readonly #ofProviders = new Map<object, { own: Component[]; injected: Set<Component> }>();
  /** For each component, the known providers that are part of it or inject it. */
  readonly #users = new Map<Component, Set<object>>();

  constructor(graph: ProviderGraph) {
    this.#graph = graph;
    this.#components = new Components(graph);
  }

  /** Makes a provider known, once it has a call. `concerned()` and `callersOf()` give only known ones. */
  add(provider: object): void {
    const { own, injected } = this.#needsOf(provider);
    for (const component of [...own, ...injected]) {
      this.#users.set(component, (this.#users.get(component) ?? new Set()).add(provider));
    }
  }

  /** How a hook of `owner` is related to the work of any provider. */
  ofHook(owner: object | undefined): RelationTo {
    const node = owner && this.#graph.nodeOf(owner);
    if (!node) return () => 'unknown';
    // A module class closes its providers too, as TypeORM's does with the `DataSource`.
    const closed = [node, ...this.#graph.membersOf(node)].map((one) => this.#components.of(one));
    const relationTo: RelationTo = (provider) => {
      if (!provider) return 'unknown';
      const { own, injected } = this.#needsOf(provider);
      const isOwn = closed.some((component) => own.includes(component));
      if (!closed.some((component) => injected.has(component))) return isOwn ? 'own' : undefined;
      return isOwn ? 'unknown' : 'injected';
    };
    const concerned = (): Set<object | undefined> => new Set([undefined, ...this.#usersOf(closed)]);
    return Object.assign(relationTo, { concerned });
  }

  /** The providers whose calls may have called `callee`: itself, and all that inject it. */
  callersOf(callee: object): Iterable<object> {
    return this.#usersOf(this.#needsOf(callee).own);
  }

  *#usersOf(components: readonly Component[]): Generator<object> {
    for (const component of components) yield* this.#users.get(component) ?? [];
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
