import { Components, type Component } from '../core/order/components.js';
import type { Graph, Step } from '../core/step.js';

export interface ProviderGraph extends Graph {
  /** The graph nodes of a call's provider. A transient provider has several. */
  nodesOf(provider: object): readonly object[];
  /** The objects from `useFactory` or `useValue` that a provider injects directly. */
  clientsOf(instance: object): readonly object[];
  readonly all: readonly { readonly instance: object }[];
}

/**
 * How a hook is related to a piece of work.
 *
 * - `own`: the hook belongs to the work's provider. It may be what stops the work, or what closes the work's
 *   connection.
 * - `injected`: the hook belongs to something that the work's provider injects, directly or through others.
 * - `unknown`: either may be true, as when the hook or the work belongs to no provider.
 */
export type Relation = 'own' | 'injected' | 'unknown';

/** A function that gives the relation of one particular hook to the work of any provider. */
export interface RelationTo {
  /** Returns `undefined` if the hook closes nothing that this provider needs. */
  (provider: object | undefined): Relation | undefined;
  /** Whether the hook only writes a buffer. */
  readonly isFlush?: boolean;
  /** If set, it lists every provider to which the hook may be related, so that the others can be skipped. */
  readonly candidates?: () => Iterable<object | undefined>;
}

/** The relation of the process's exit to any work: the exit closes everything that the work needs. */
export const EXIT: RelationTo = () => 'injected';

/**
 * Works out, from who injects whom, which providers' calls need the thing that a hook closes. A `Component`
 * is one node of the dependency graph, or a whole `forwardRef` cycle.
 */
export class DependencyIndex {
  readonly #graph: ProviderGraph;
  readonly #components: Components;
  /** For each provider: its own components, and those that it injects, directly or through others. */
  readonly #ofProviders = new Map<object, { own: Component[]; injected: Set<Component> }>();
  /** For each component, the providers from `add()` that are part of the component or inject it. */
  readonly #users = new Map<Component, Set<object>>();
  /** For each result of `anyOf()`, the function that gives its nodes. */
  readonly #standIns = new Map<object, () => readonly object[]>();

  constructor(graph: ProviderGraph) {
    this.#graph = graph;
    this.#components = new Components(graph);
  }

  /** Adds a provider that has a call. `candidates()` and `callersOf()` return only providers that were added. */
  add(provider: object): void {
    const { own, injected } = this.#needsOf(provider);
    for (const component of [...own, ...injected]) {
      this.#users.set(component, (this.#users.get(component) ?? new Set()).add(provider));
    }
  }

  /**
   * A stand-in for the provider of work that may come from any of several. It needs all that they need. They
   * are looked up only if a hook meets that work.
   */
  anyOf(providers: () => readonly object[]): object {
    const standIn = {};
    this.#standIns.set(standIn, () => providers().flatMap((one) => this.#graph.nodesOf(one)));
    return standIn;
  }

  isProvider(instance: object): boolean {
    return this.#graph.nodeOf(instance) === instance;
  }

  /** The instances of `provider`, and all that inject it: through others too, unless `isDirect`. */
  usersOf(provider: object, isDirect = false): object[] {
    const graph = this.#graph;
    const own = graph.nodesOf(provider);
    const hooks = own.map((node) => this.ofHook(node));
    // The graph has a wrapper between an instance and each instance that it injects.
    const injectsIt = (user: object): boolean =>
      graph
        .dependenciesOf(user)
        .some((wrapper) => graph.dependenciesOf(wrapper).includes(provider));
    const isUser = (user: object): boolean =>
      isDirect
        ? own.includes(user) || injectsIt(user)
        : hooks.some((relationTo) => relationTo(user));
    return graph.all.map(({ instance }) => instance).filter(isUser);
  }

  /**
   * How a hook of `owner` is related to the work of any provider.
   *
   * @param holders For the hook of an object in a field: all the providers that hold it.
   */
  ofHook(owner: object | undefined, holders: readonly object[] = []): RelationTo {
    const node = owner && this.#graph.nodeOf(owner);
    if (!node) return () => 'unknown';
    // The hook of a module class may close the module's providers too, as TypeORM's closes the `DataSource`.
    const closed = [node, ...holders, ...this.#graph.membersOf(node)].map((one) =>
      this.#components.of(one),
    );
    const relationTo: RelationTo = (provider) => {
      if (!provider) return 'unknown';
      const { own, injected } = this.#needsOf(provider);
      const isOwn = closed.some((component) => own.includes(component));
      if (!closed.some((component) => injected.has(component))) return isOwn ? 'own' : undefined;
      return isOwn ? 'unknown' : 'injected';
    };
    const candidates = (): Set<object | undefined> =>
      new Set([undefined, ...this.#usersOf(closed)]);
    return Object.assign(relationTo, { candidates });
  }

  /** `ofHook()` for a step, which may be the hook of an object that several providers hold. */
  ofStep({ owner, holders }: Step): RelationTo {
    return this.ofHook(owner, holders);
  }

  /** How a hook of `owner` is related to the code of `user`, which is the owner of another step. */
  between(owner: object | undefined, user: object | undefined): Relation | undefined {
    return this.ofHook(owner)(user && this.#graph.nodeOf(user));
  }

  /** The same for two steps, either of which may be the hook of an object that several providers hold. */
  betweenSteps(hook: Step, { owner, holders = [owner!] }: Step): Relation | undefined {
    const relationTo = this.ofStep(hook);
    return holders.map((user) => relationTo(user && this.#graph.nodeOf(user))).find(Boolean);
  }

  /** The providers that may have called `callee`: `callee` itself, and every provider that injects it. */
  callersOf(callee: object): Iterable<object> {
    return this.#usersOf(this.#needsOf(callee).own);
  }

  *#usersOf(components: readonly Component[]): Generator<object> {
    for (const component of components) yield* this.#users.get(component) ?? [];
  }

  #needsOf(provider: object): { own: Component[]; injected: Set<Component> } {
    if (!this.#ofProviders.has(provider)) {
      const nodes = this.#standIns.get(provider)?.() ?? this.#graph.nodesOf(provider);
      const own = nodes.map((node) => this.#components.of(node));
      const injected = new Set(own.flatMap(({ dependencies }) => [...dependencies]));
      // Iterating a Set also visits what is added meanwhile, so this collects all indirect dependencies.
      for (const { dependencies } of injected) for (const next of dependencies) injected.add(next);
      this.#ofProviders.set(provider, { own, injected });
    }
    return this.#ofProviders.get(provider)!;
  }
}
