import type { ModulesContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Graph } from '../../engine/step.js';
import type { ModuleRecord } from './application.js';
import { requireMethods } from './shape.js';

/** An instance that Nest has built: a provider, controller, enhancer, middleware or module class. */
export interface Provider {
  readonly instance: object;
  /** The token, as text. */
  readonly token: string;
  readonly module: ModuleRecord;
}

interface Entry extends Provider {
  /** Several tokens may give the same instance. */
  readonly wrappers: InstanceWrapper[];
}

const isObject = (value: unknown): value is object => Object(value) === value;

const tokenOf = ({ name, token }: InstanceWrapper): string =>
  typeof token === 'symbol' ? (token.description ?? 'Symbol') : String(name);

function wrappersOf(module: ModuleRecord): InstanceWrapper[] {
  const { providers, controllers, injectables, middlewares } = module;
  return [providers, controllers, injectables, middlewares].flatMap((map) => [...map.values()]);
}

function instancesOf(wrapper: InstanceWrapper): object[] {
  if (wrapper.isAlias || !wrapper.isDependencyTreeStatic()) return [];
  const hosts = wrapper.isTransient
    ? wrapper.getStaticTransientInstances()
    : [wrapper.getInstanceByContextId(STATIC_CONTEXT)];
  return hosts.map((host) => host?.isResolved && host.instance).filter(isObject);
}

function injectedBy(wrapper: InstanceWrapper): InstanceWrapper[] {
  const properties = wrapper.getPropertiesMetadata()?.map((property) => property.wrapper);
  return [...(wrapper.getCtorMetadata() ?? []), ...(properties ?? [])].filter(isObject);
}

/** The instances of one container, and who injects whom. The nodes are instances and wrappers. */
export class Providers implements Graph {
  readonly #modules: ModulesContainer;
  readonly #entries = new Map<object, Entry>();
  readonly #scanned = new Set<InstanceWrapper>();
  /** Nest copies an instance that uses `forwardRef`, so `this` in its constructor is another object. */
  readonly #copies = new Map<object, object>();
  #ranks = new Map<ModuleRecord, number>();

  constructor(modules: ModulesContainer) {
    requireMethods('InstanceWrapper', InstanceWrapper.prototype, [
      'getCtorMetadata',
      'getPropertiesMetadata',
      'getInstanceByContextId',
      'getStaticTransientInstances',
      'isDependencyTreeStatic',
    ]);
    this.#modules = modules;
  }

  get all(): Provider[] {
    return [...this.#entries.values()];
  }

  /** Finds the instances that have been built since the last scan. */
  scan(): Provider[] {
    const found: Provider[] = [];
    for (const module of this.#modules.values()) {
      for (const wrapper of wrappersOf(module)) {
        if (this.#scanned.has(wrapper)) continue;
        for (const instance of instancesOf(wrapper)) {
          if (!wrapper.isTransient) this.#scanned.add(wrapper);
          const known = this.#entries.get(instance);
          if (known) {
            if (!known.wrappers.includes(wrapper)) known.wrappers.push(wrapper);
            continue;
          }
          const entry = { instance, token: tokenOf(wrapper), module, wrappers: [wrapper] };
          this.#entries.set(instance, entry);
          if (wrapper.forwardRef) this.#copies.set(Object.getPrototypeOf(instance), instance);
          found.push(entry);
        }
      }
    }
    const destroyOrder = [...this.#modules.values()]
      .sort((a, b) => b.distance - a.distance)
      .reverse();
    this.#ranks = new Map(destroyOrder.map((module, rank) => [module, rank]));
    return found;
  }

  /** The prototypes of the classes that are built for each request. */
  requestScoped(): object[] {
    return this.#unscanned()
      .filter((wrapper) => !wrapper.isDependencyTreeStatic() && !wrapper.inject)
      .map((wrapper) => wrapper.metatype?.prototype)
      .filter(isObject);
  }

  /** The providers that are being built and wait for no other, each with a promise of its end. */
  underConstruction(): { token: string; done: Promise<unknown> }[] {
    const doneOf = (wrapper: InstanceWrapper): Promise<unknown> | undefined => {
      const { isResolved, donePromise } = wrapper.getInstanceByContextId(STATIC_CONTEXT);
      return isResolved ? undefined : donePromise;
    };
    return this.#unscanned()
      .filter((wrapper) => doneOf(wrapper) && !injectedBy(wrapper).some(doneOf))
      .map((wrapper) => ({ token: tokenOf(wrapper), done: doneOf(wrapper)! }));
  }

  /** The place of the provider's module in the order in which Nest destroys modules. */
  rankOf({ module }: Provider): number {
    return this.#ranks.get(module) ?? 0;
  }

  nodeOf(owner: object): object | undefined {
    return this.#entries.has(owner) ? owner : this.#copies.get(Object.getPrototypeOf(owner));
  }

  dependenciesOf(node: object): readonly object[] {
    const entry = this.#entries.get(node);
    if (entry) return entry.wrappers.flatMap(injectedBy);
    if (!(node instanceof InstanceWrapper)) return [];
    const instances = instancesOf(node);
    return instances.length > 0 ? instances : injectedBy(node);
  }

  membersOf(node: object): readonly object[] {
    const module = this.#entries.get(node)?.module;
    if (module?.providers.get(module.metatype)?.instance !== node) return [];
    return wrappersOf(module).flatMap(instancesOf);
  }

  #unscanned(): InstanceWrapper[] {
    const wrappers = [...this.#modules.values()].flatMap(wrappersOf);
    return wrappers.filter((wrapper) => !this.#scanned.has(wrapper));
  }
}
