// Reads Nest's dependency injection container: which instances Nest has built, and which of them injects
// which. A "wrapper" in this file is Nest's `InstanceWrapper`, its record of one provider in one module.
import { types } from 'node:util';
import * as common from '@nestjs/common';
import { HttpAdapterHost, ModuleRef, ModulesContainer, NestContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import {
  InstanceWrapper,
  type InstancePerContext,
} from '@nestjs/core/injector/instance-wrapper.js';
import { Module } from '@nestjs/core/injector/module.js';
import type { MethodName } from '../util/method-marks.js';
import { classNameOf, hasMethods, isObject, peek } from '../util/shape.js';
import { modulesInInitOrder, type Container, type ModuleRecord } from './application.js';

/** An instance that Nest has built: a provider, controller, enhancer, middleware or module class. */
export interface Provider {
  readonly instance: object;
  /** The token, as text. */
  readonly token: string;
  /** The module of each of the `wrappers`. There are several if modules share the instance. */
  readonly modules: [ModuleRecord, ...ModuleRecord[]];
  /**
   * Nest's record of each token that resolves to the instance. A wrapper's `metatype` is the class or
   * factory.
   */
  readonly wrappers: InstanceWrapper[];
}

/** What Nest's injector has just built. */
export interface Built {
  readonly wrapper: InstanceWrapper;
  readonly instance: unknown;
  /** The class's prototype, if Nest has constructed the instance from a class. */
  readonly prototype?: object;
}

/** What Nest's injector is about to build. */
export interface Construction extends Pick<Built, 'prototype'> {
  readonly provider: object;
}

/** A token as text: a symbol's description, a class's name, or the string itself. */
export const tokenOf = ({ token, name }: { token: unknown; name?: unknown }): string =>
  typeof token === 'symbol'
    ? (token.description ?? 'Symbol')
    : String(name ?? peek(token, 'name') ?? token);

/** `Class.method`, or the token in place of the class for a plain object. */
export function methodLabel({ instance, token }: Provider, method: MethodName): string {
  return `${classNameOf(instance) ?? token}.${String(method)}`;
}

/**
 * The prototype of the provider's class, which has the marks of its decorators. A constructor may return a
 * Proxy that claims to be a plain object, as `PrismaClient`'s does. The class is then the one that Nest has
 * constructed, or for a factory the one that is its token.
 */
export function prototypeOf({ instance, wrappers: [wrapper] }: Provider): object {
  const claimed: object = Object.getPrototypeOf(instance);
  if (claimed !== Object.prototype || !types.isProxy(instance)) return claimed;
  return peek(wrapper?.inject ? wrapper.token : wrapper?.metatype, 'prototype') ?? claimed;
}

/** The instance behind each Proxy that `instrument.instanceDecorator` has put in its place. */
export const originals = new WeakMap<object, object>();

/** The instance behind an `instanceDecorator`'s Proxy. Any other object is returned as it is. */
export const undecorated = (instance: object): object => originals.get(instance) ?? instance;

/**
 * Nest 10 destroys modules in the order in which they started. Nest 11 reversed that order. It also added the
 * export `IntrinsicException`, which tells the versions apart.
 */
const DESTROYS_IN_REVERSE = 'IntrinsicException' in common;

const INTERNALS = [
  ModulesContainer,
  NestContainer,
  ModuleRef,
  HttpAdapterHost,
  InstanceWrapper,
  Module,
];

/** Whether `instance` is part of Nest's own machinery, from which every other instance can be reached. */
export function isNestInternal(instance: object): boolean {
  return INTERNALS.some((type) => instance instanceof type);
}

function collectionsOf(module: ModuleRecord): ReadonlyMap<unknown, InstanceWrapper>[] {
  return [module.providers, module.controllers, module.injectables, module.middlewares];
}

function wrappersOf(module: ModuleRecord): InstanceWrapper[] {
  return collectionsOf(module).flatMap((wrappers) => [...wrappers.values()]);
}

/**
 * The record in which a wrapper keeps its singleton. Nest deletes the record if the provider fails to build.
 * In Nest 10 and 11.0, `getInstanceByContextId()` and `instance` then overflow the stack, so the private
 * field is read directly.
 */
function recordOf(wrapper: InstanceWrapper | undefined): InstancePerContext<unknown> | undefined {
  return wrapper?.['values']?.get(STATIC_CONTEXT);
}

/** The instances that have been built for a wrapper. An alias or a request-scoped provider has none. */
function instancesOf(wrapper: InstanceWrapper): object[] {
  if (wrapper.isAlias || !wrapper.isDependencyTreeStatic()) return [];
  if (wrapper.isTransient) return wrapper.getStaticTransientInstances().flatMap(ifResolved);
  return ifResolved(recordOf(wrapper));
}

function ifResolved(host: { isResolved?: boolean; instance: unknown } | undefined): object[] {
  return host?.isResolved && isObject(host.instance) ? [host.instance] : [];
}

/** The wrappers of everything that this provider injects, through its constructor or its properties. */
function injectedBy(wrapper: InstanceWrapper): InstanceWrapper[] {
  const properties = wrapper.getPropertiesMetadata()?.map((property) => property.wrapper);
  return [...(wrapper.getCtorMetadata() ?? []), ...(properties ?? [])].filter(isObject);
}

/**
 * The instances of one container, and the graph of which injects which. The graph's nodes are instances and
 * wrappers: an instance depends on the wrappers that it injects, and a wrapper on its instances. A wrapper
 * with no instance, such as a request-scoped one, depends on the wrappers that it injects.
 */
export class Providers {
  /** The providers that are built for each request, as far as the scans have seen. */
  readonly requestScoped = new Set<InstanceWrapper>();
  readonly #container: Container;
  readonly #modules: ModulesContainer;
  readonly #entries = new Map<object, Provider>();
  readonly #scanned = new Set<InstanceWrapper>();
  /**
   * For `nodeOf()`: maps an object that stands in for an instance, or that object's prototype, to the
   * instance.
   */
  readonly #standIns = new Map<object, object>();
  readonly #wrapperNodes = new WeakSet<object>();
  /** The place of each module in the order in which Nest initialises modules. */
  #places?: Map<ModuleRecord, number>;

  constructor(container: Container) {
    this.#container = container;
    this.#modules = container.getModules();
  }

  get all(): Provider[] {
    return [...this.#entries.values()];
  }

  /** The providers of a module that have this hook. */
  withHook(module: ModuleRecord, hook: string): Provider[] {
    return this.all.filter(
      (one) => one.modules.includes(module) && hasMethods(one.instance, [hook]),
    );
  }

  /**
   * The providers that a token resolves to, in any module. A string also matches a class or symbol of that
   * name.
   */
  providersFor(token: unknown): Provider[] {
    return [...this.#modules.values()]
      .flatMap(wrappersOf)
      .filter((wrapper) => wrapper.token === token || tokenOf(wrapper) === token)
      .flatMap((wrapper) => (wrapper.isAlias ? [wrapper.instance] : instancesOf(wrapper)))
      .flatMap((instance) => this.#entries.get(instance) ?? []);
  }

  /** Records and returns the instances built since the last scan, except those that `add()` has recorded. */
  scan(): Provider[] {
    const found: Provider[] = [];
    for (const module of this.#modules.values()) {
      for (const wrappers of collectionsOf(module)) {
        wrappers.forEach(
          (wrapper) => this.#scanned.has(wrapper) || this.#scan(wrapper, module, found),
        );
      }
    }
    this.#places = undefined;
    return found;
  }

  /** The `useValue` providers, which the injector does not build. */
  values(): Built[] {
    return [...this.#modules.values()]
      .flatMap(({ providers }) => [...providers.values()])
      .filter(({ metatype }) => !metatype)
      .map((wrapper) => ({ wrapper, instance: wrapper.instance }));
  }

  /**
   * Records a singleton that Nest has just built, and returns it if it is new. Transient instances are left
   * to `scan()`, which can tell which of them live as long as the application.
   */
  add({ wrapper, instance }: Built): Provider[] {
    const found: Provider[] = [];
    if (wrapper.isTransient || wrapper.isAlias || !wrapper.host) return found;
    if (wrapper.metatype && !wrapper.isDependencyTreeStatic()) return found;
    // A value may be a promise, in whose place Nest puts its result.
    if (wrapper.metatype) this.#scanned.add(wrapper);
    this.#add(instance, wrapper, wrapper.host, found);
    return found;
  }

  /**
   * The providers that are being built and are not waiting for a dependency. `done` settles when the build
   * ends.
   */
  underConstruction(): { token: string; done: Promise<unknown> }[] {
    const doneOf = (wrapper: InstanceWrapper): Promise<unknown> | undefined => {
      const { isResolved, donePromise } = recordOf(wrapper) ?? {};
      return isResolved ? undefined : donePromise;
    };
    return [...this.#modules.values()]
      .flatMap(wrappersOf)
      .filter((wrapper) => doneOf(wrapper) && !injectedBy(wrapper).some(doneOf))
      .map((wrapper) => ({ token: tokenOf(wrapper), done: doneOf(wrapper)! }));
  }

  /**
   * The provider's place in the order in which Nest destroys modules. An instance that several modules share
   * closes with the module that has started it.
   */
  rankOf({ modules }: Provider): number {
    this.#places ??= new Map(modulesInInitOrder(this.#container).map((one, place) => [one, place]));
    const place = Math.min(...modules.map((module) => this.#places!.get(module) ?? 0));
    return DESTROYS_IN_REVERSE ? this.#places.size - place : place;
  }

  isInjected(instance: object): boolean {
    const own = this.#entries.get(instance)?.wrappers ?? [];
    const all = [...this.#modules.values()].flatMap(wrappersOf);
    return all.some((wrapper) => injectedBy(wrapper).some((injected) => own.includes(injected)));
  }

  /**
   * The graph nodes for a `Construction`'s provider, which is a wrapper: its instances, or the wrapper itself
   * if it is built for each request. If `provider` is an instance, it is its own node.
   */
  nodesOf(provider: object): object[] {
    if (this.#entries.has(provider)) return [provider];
    const instances = instancesOf(provider as InstanceWrapper);
    this.#wrapperNodes.add(provider);
    return instances.length > 0 ? instances : [provider];
  }

  /**
   * The graph node for `owner`, if it has one. Three kinds of object are not a known instance, but resolve to
   * one:
   *
   * - an object from `Object.create(instance)`;
   * - the object behind an `instanceDecorator`'s Proxy;
   * - `this` in the constructor of a provider that uses `forwardRef`, since Nest copies that object's fields
   *   to the instance that it injects.
   */
  nodeOf(owner: object): object | undefined {
    if (this.#entries.has(owner) || this.#wrapperNodes.has(owner)) return owner;
    return this.#standIns.get(owner) ?? this.#standIns.get(Object.getPrototypeOf(owner));
  }

  dependenciesOf(node: object): readonly object[] {
    const entry = this.#entries.get(node);
    if (entry) return entry.wrappers.flatMap(injectedBy);
    if (!(node instanceof InstanceWrapper)) return [];
    const instances = instancesOf(node);
    return instances.length > 0 ? instances : injectedBy(node);
  }

  /** The objects from `useFactory` or `useValue` that a provider injects directly, such as a pool. */
  clientsOf(instance: object): object[] {
    const injected = this.#entries.get(instance)?.wrappers.flatMap(injectedBy) ?? [];
    return injected.filter(({ inject, metatype }) => inject || !metatype).flatMap(instancesOf);
  }

  /** If `node` is the instance of a module class, all instances of that module. Otherwise none. */
  membersOf(node: object): readonly object[] {
    const module = this.#entries.get(node)?.modules[0];
    if (!module || recordOf(module.providers.get(module.metatype))?.instance !== node) return [];
    return wrappersOf(module).flatMap(instancesOf);
  }

  #scan(wrapper: InstanceWrapper, module: ModuleRecord, found: Provider[]): void {
    if (!wrapper.isDependencyTreeStatic()) this.requestScoped.add(wrapper);
    for (const instance of instancesOf(wrapper)) {
      if (!wrapper.isTransient) this.#scanned.add(wrapper);
      this.#add(instance, wrapper, module, found);
    }
  }

  #add(instance: unknown, wrapper: InstanceWrapper, module: ModuleRecord, found: Provider[]): void {
    if (!isObject(instance)) return;
    const known = this.#entries.get(instance);
    if (known) {
      if (known.wrappers.includes(wrapper)) return;
      known.wrappers.push(wrapper);
      known.modules.push(module);
      return;
    }
    const token = tokenOf(wrapper);
    const entry: Provider = { instance, token, modules: [module], wrappers: [wrapper] };
    this.#entries.set(instance, entry);
    this.#standIns.set(undecorated(instance), instance);
    if (wrapper.forwardRef) this.#standIns.set(Object.getPrototypeOf(instance), instance);
    found.push(entry);
  }
}

/**
 * The values of the `useValue` providers of `token`, in all modules of the class `type`. Returns `undefined`
 * if the container has no such module.
 */
export function providedValues(
  container: Container,
  type: object,
  token: unknown,
): unknown[] | undefined {
  const modules = [...container.getModules().values()].filter(({ metatype }) => metatype === type);
  if (modules.length === 0) return undefined;
  return modules.flatMap(({ providers }) => {
    const wrapper = providers.get(token as string);
    return wrapper && !wrapper.metatype ? [wrapper.instance] : [];
  });
}
