import { hasPreDestroy } from '../hooks/held-objects.js';
import {
  decoratedClientsOf,
  rpcServerOf,
  type Application,
  type ServingApplication,
} from '../nest-compat/application.js';
import { isNestInternal, undecorated, type Provider } from '../nest-compat/providers.js';
import { afterEachTurn } from '../util/clock.js';
import { classNameOf } from '../util/shape.js';
import { searchFields, type Searched } from './field-search.js';
import { Kit, type KitHost, type Recogniser } from './integration.js';
import { INTEGRATIONS } from './list.js';

/**
 * Is called with each object in a provider's fields that is not a provider, and that no integration drains.
 * The `token` of `held` is the path to the field.
 */
type OnHeld = (held: Provider, holder: object) => void;

/** Finds the objects of one application, and offers each to the integrations, which attach to those they know. */
export class Integrations {
  readonly kits: readonly Kit[];
  readonly #recognisers: readonly Recogniser[];
  /** The recognisers that also apply to the objects in providers' fields. */
  readonly #forFields: readonly Recogniser[];
  readonly #attached = new WeakSet<object>();
  readonly #searchedWhileBuilding: Searched = new Map();

  constructor(private readonly host: KitHost) {
    this.kits = INTEGRATIONS.map((integration) => {
      const kit = new Kit(host, integration, (instance) => this.#offer(instance));
      kit.attempt(() => integration.setUp(kit));
      return kit;
    });
    this.#recognisers = this.kits.flatMap((kit) => kit.recognisers);
    this.#forFields = this.#recognisers.filter(({ inFields }) => inFields);
  }

  /** Offers an instance that Nest has just built, and the objects in its fields. */
  offerProvider(provider: Provider): void {
    this.#search(provider, this.#recognisers, this.#searchedWhileBuilding);
  }

  /** Call this once all providers are built, which is when all options are known. */
  applyOptions(): void {
    this.#searchedWhileBuilding.clear();
    for (const kit of this.kits) kit.applyOptions();
  }

  /** Offers an HTTP application, or a microservice and its server, while it is being constructed. */
  adopt(app: ServingApplication): void {
    const server = rpcServerOf(app);
    if (server) this.#offer(server);
    this.#offer(app);
  }

  /** Offers the `ClientProxy` of each `@Client()` property. Those are not providers. */
  offerClientsOf(app: Application): void {
    for (const client of decoratedClientsOf(app)) this.#offer(client);
  }

  /**
   * A consumer that an init hook opens may get work before the hook returns. So each time the hooks have
   * waited for I/O, the providers that are `initialising` are searched for new objects. Returns a function
   * that stops this.
   */
  keepSearching(initialising: () => Provider[]): () => void {
    let providers: Provider[] | undefined;
    const searched: Searched = new Map();
    return afterEachTurn(() => {
      // The next module's hook may have filled an object that has been searched.
      if (providers !== initialising()) searched.clear();
      providers = initialising();
      for (const provider of providers) this.#search(provider, this.#forFields, searched);
    });
  }

  /** Searches the fields of all providers again: consumers are often created in `onModuleInit`, or later. */
  searchAll(onHeld: OnHeld): void {
    const searched: Searched = new Map();
    for (const one of this.host.providers.all) this.#search(one, this.#forFields, searched, onHeld);
  }

  /**
   * Lets the first integration that recognises `instance` attach to it. Returns whether the object is taken
   * care of, by an integration or by other code that has claimed it.
   */
  #offer(instance: object, among = this.#recognisers, name?: string, holder?: object): boolean {
    if (this.#attached.has(instance) || this.host.registry.isClaimed(instance)) return true;
    const match = among.find(({ matches }) => matches(instance));
    if (!match) return false;
    this.#attached.add(instance);
    match.attach(instance, name ?? classNameOf(instance) ?? 'Object', holder);
    return true;
  }

  #search(
    holder: Provider,
    among: readonly Recogniser[],
    searched: Searched,
    onHeld?: OnHeld,
  ): void {
    const { instance, token, modules } = holder;
    const visit = (found: object, path: string): boolean => {
      // Skip other providers, since each is searched separately.
      if (this.host.providers.nodeOf(found) || isNestInternal(found)) return false;
      if (this.#offer(found, this.#forFields, token + path, instance)) return false;
      onHeld?.({ instance: found, token: token + path, modules, wrappers: [] }, instance);
      return true;
    };
    const isWanted = (found: object): boolean =>
      hasPreDestroy(found) && !this.host.providers.nodeOf(found);
    try {
      if (isNestInternal(instance) || this.#offer(instance, among, token, instance)) return;
      searchFields(undecorated(instance), searched, visit, onHeld && isWanted);
    } catch {
      // The object is a revoked Proxy or the like, and holds no consumer.
    }
  }
}
