import type { Feature, Host } from '../lifecycle/feature.js';
import { decoratedClientsOf, rpcServerOf } from '../nest-compat/application.js';
import type { ServingApplication } from '../nest-compat/application.js';
import { isNestInternal, type Provider } from '../nest-compat/providers.js';
import { classNameOf } from '../util/shape.js';
import { searchFields, type Searched } from './field-search.js';
import { Kit, type Integration, type Recogniser } from './integration.js';

/** Shows one application's objects to the integrations. */
export function runIntegrations(host: Host, integrations: readonly Integration[]): Feature {
  const attached = new WeakSet<object>();
  const kits = integrations.map((integration) => {
    const kit = new Kit(host, integration, (instance) => offer(instance, recognisers));
    kit.attempt(() => integration.setUp(kit));
    return kit;
  });
  const recognisers = kits.flatMap((kit) => kit.recognisers);
  const forFields = recognisers.filter(({ inFields }) => inFields);
  let starting: ServingApplication | undefined;

  /** Gives whether an integration has the object. */
  function offer(instance: object, among: readonly Recogniser[], name?: string): boolean {
    if (attached.has(instance) || host.sources.claimed.has(instance)) return true;
    const match = among.find(({ matches }) => matches(instance));
    if (!match) return false;
    attached.add(instance);
    match.attach(instance, name ?? classNameOf(instance) ?? 'Object');
    return true;
  }

  function search(provider: Provider, among: readonly Recogniser[], searched: Searched): void {
    const { instance, token } = provider;
    // Another provider has a search of its own.
    const visit = (found: object, path: string): boolean =>
      !host.providers.nodeOf(found) &&
      !isNestInternal(found) &&
      !offer(found, forFields, token + path);
    try {
      if (isNestInternal(instance) || offer(instance, among, token)) return;
      searchFields(instance, searched, visit);
    } catch {
      // It is a revoked Proxy, or the like, and holds no consumer.
    }
  }

  /** Consumers are often created in `onModuleInit`, or later. */
  function searchAll(): void {
    const searched: Searched = new Map();
    for (const provider of host.providers.all) search(provider, forFields, searched);
  }

  const searchedWhileBuilding: Searched = new Map();
  return {
    onProvider: (provider) => search(provider, recognisers, searchedWhileBuilding),
    onBuilt() {
      searchedWhileBuilding.clear();
      for (const kit of kits) kit.applyOptions();
    },
    onApplication(app) {
      const server = rpcServerOf(app);
      if (server) offer(server, recognisers);
      for (const kit of kits) {
        for (const listener of kit.applicationListeners) kit.attempt(() => listener(app));
      }
    },
    onStart: (app) => void (starting = app),
    onInit() {
      for (const client of starting ? decoratedClientsOf(starting) : []) offer(client, recognisers);
    },
    onReady: searchAll,
    beforeSteps: searchAll,
  };
}
