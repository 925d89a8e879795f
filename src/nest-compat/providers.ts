import * as common from '@nestjs/common';
import { HttpAdapterHost, ModuleRef, ModulesContainer, NestContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import {
  InstanceWrapper,
  type InstancePerContext,
} from '@nestjs/core/injector/instance-wrapper.js';
import { Module } from '@nestjs/core/injector/module.js';
import type { MethodName } from '../util/method-marks.js';
import { classNameOf, hasMethods, isObject } from '../util/shape.js';
import type { Container, ModuleRecord } from './application.js';

/** An instance that Nest has built: a provider, controller, enhancer, middleware or module class. */
export interface Provider {
  readonly instance: object;
  /** The token, as text. */
  readonly token: string;
  readonly module: ModuleRecord;
  /** Nest's record of each token that gives it. Its `metatype` is the class or the factory. */
  readonly wrappers: InstanceWrapper[];
}

/** What Nest's injector has just built. */
export interface Built {
  readonly wrapper: InstanceWrapper;
  readonly instance: unknown;
  /** Set if Nest has constructed it from a class. */
  readonly prototype?: object;
}

/** What Nest's injector is about to build. */
export interface Construction extends Pick<Built, 'prototype'> {
  readonly provider: object;
}

const tokenOf = ({ name, token }: InstanceWrapper): string =>
  typeof token === 'symbol' ? (token.description ?? 'Symbol') : String(name);

/** `Class.method`, or the token in place of the class for a plain object. */
export function methodLabel({ instance, token }: Provider, method: MethodName): string {
  return `${classNameOf(instance) ?? token}.${String(method)}`;
}

/** The instance behind each Proxy that `instrument.instanceDecorator` has put in its place. */
export const originals = new WeakMap<object, object>();

/** The instance behind such a Proxy, and anything else as it is. */
export const undecorated = (instance: object): object => originals.get(instance) ?? instance;

/** Nest 10 destroys modules in the order of their start. Nest 11 reversed that, and added this export. */
const DESTROYS_IN_REVERSE = 'IntrinsicException' in common;

const INTERNALS = [
  ModulesContainer,
  NestContainer,
  ModuleRef,
  HttpAdapterHost,
  InstanceWrapper,
  Module,
];

/** Whether this is part of Nest's own machinery, through which everything else can be reached. */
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
 * Nest's record of a singleton, which it deletes if the provider fails to build. In Nest 10 and 11.0,
 * `getInstanceByContextId()` and `instance` then overflow the stack, so the field is read directly.
 */
function hostOf(wrapper: InstanceWrapper | undefined): InstancePerContext<unknown> | undefined {
  return wrapper?.['values']?.get(STATIC_CONTEXT);
}

function instancesOf(wrapper: InstanceWrapper): object[] {
  if (wrapper.isAlias || !wrapper.isDependencyTreeStatic()) return [];
  if (wrapper.isTransient) return wrapper.getStaticTransientInstances().flatMap(builtIn);
  return builtIn(hostOf(wrapper));
}

function builtIn(host: { isResolved?: boolean; instance: unknown } | undefined): object[] {
  return host?.isResolved && isObject(host.instance) ? [host.instance] : [];
}

function injectedBy(wrapper: InstanceWrapper): InstanceWrapper[] {
  const properties = wrapper.getPropertiesMetadata()?.map((property) => property.wrapper);
  return [...(wrapper.getCtorMetadata() ?? []), ...(properties ?? [])].filter(isObject);
}

/** The instances of one container, and who injects whom. The nodes are instances and wrappers. */
export class Providers {
  /** The providers that are built for each request, as far as the scans have seen. */
  readonly requestScoped = new Set<InstanceWrapper>();
  readonly #modules: ModulesContainer;
  readonly #entries = new Map<object, Provider>();
  readonly #scanned = new Set<InstanceWrapper>();
  /** For `nodeOf()`: each instance, by the object that stands for it or by that object's prototype. */
  readonly #copies = new Map<object, object>();
  readonly #wrapperNodes = new WeakSet<object>();
  #ranks?: Map<ModuleRecord, number>;

  constructor(modules: ModulesContainer) {
    this.#modules = modules;
  }

  get all(): Provider[] {
    return [...this.#entries.values()];
  }

  /** The providers of a module that have this hook. */
  withHook(module: ModuleRecord, hook: string): Provider[] {
    return this.all.filter((one) => one.module === module && hasMethods(one.instance, [hook]));
  }

  /** The instances that a token stands for, in any module. Text may also be the name of a class or a symbol. */
  instancesFor(token: unknown): object[] {
    return [...this.#modules.values()]
      .flatMap(wrappersOf)
      .filter((wrapper) => wrapper.token === token || tokenOf(wrapper) === token)
      .flatMap((wrapper) => (wrapper.isAlias ? [wrapper.instance] : instancesOf(wrapper)))
      .filter((instance) => this.#entries.has(instance));
  }

  /** Finds the instances that have been built since the last scan, and that `add()` has not had. */
  scan(): Provider[] {
    const found: Provider[] = [];
    for (const module of this.#modules.values()) {
      for (const wrappers of collectionsOf(module)) {
        wrappers.forEach(
          (wrapper) => this.#scanned.has(wrapper) || this.#scan(wrapper, module, found),
        );
      }
    }
    this.#ranks = undefined;
    return found;
  }

  /** The `useValue` providers, which the injector does not build. */
  values(): Built[] {
    return [...this.#modules.values()]
      .flatMap(({ providers }) => [...providers.values()])
      .filter(({ metatype }) => !metatype)
      .map((wrapper) => ({ wrapper, instance: wrapper.instance }));
  }

  /** Takes a singleton. Transient instances are left to `scan()`, which can tell those that last. */
  add({ wrapper, instance }: Built): Provider[] {
    const found: Provider[] = [];
    if (wrapper.isTransient || wrapper.isAlias || !wrapper.host) return found;
    if (wrapper.metatype && !wrapper.isDependencyTreeStatic()) return found;
    // A value may be a promise, in whose place Nest puts its result.
    if (wrapper.metatype) this.#scanned.add(wrapper);
    this.#add(instance, wrapper, wrapper.host, found);
    return found;
  }

  /** The providers that are being built and wait for no other, each with a promise of its end. */
  underConstruction(): { token: string; done: Promise<unknown> }[] {
    const doneOf = (wrapper: InstanceWrapper): Promise<unknown> | undefined => {
      const { isResolved, donePromise } = hostOf(wrapper) ?? {};
      return isResolved ? undefined : donePromise;
    };
    return [...this.#modules.values()]
      .flatMap(wrappersOf)
      .filter((wrapper) => doneOf(wrapper) && !injectedBy(wrapper).some(doneOf))
      .map((wrapper) => ({ token: tokenOf(wrapper), done: doneOf(wrapper)! }));
  }

  /** The place of the provider's module in the order in which Nest destroys modules. */
  rankOf({ module }: Provider): number {
    if (!this.#ranks) {
      const initialised = [...this.#modules.values()].sort((a, b) => b.distance - a.distance);
      const destroyed = DESTROYS_IN_REVERSE ? initialised.reverse() : initialised;
      this.#ranks = new Map(destroyed.map((record, rank) => [record, rank]));
    }
    return this.#ranks.get(module) ?? 0;
  }

  isInjected(instance: object): boolean {
    const own = this.#entries.get(instance)?.wrappers ?? [];
    const all = [...this.#modules.values()].flatMap(wrappersOf);
    return all.some((wrapper) => injectedBy(wrapper).some((injected) => own.includes(injected)));
  }

  /**
   * The nodes of a `Construction`'s provider: its instances, or itself if it is built for each request.
   * An instance is its own node.
   */
  nodesOf(provider: object): object[] {
    if (this.#entries.has(provider)) return [provider];
    const instances = instancesOf(provider as InstanceWrapper);
    this.#wrapperNodes.add(provider);
    return instances.length > 0 ? instances : [provider];
  }

  /**
   * Three kinds of object stand for an instance that they are not: one from `Object.create(instance)`,
   * the one behind an `instanceDecorator`'s Proxy, and `this` in the constructor of an instance that
   * uses `forwardRef`, which Nest copies.
   */
  nodeOf(owner: object): object | undefined {
    if (this.#entries.has(owner) || this.#wrapperNodes.has(owner)) return owner;
    return this.#copies.get(owner) ?? this.#copies.get(Object.getPrototypeOf(owner));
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
    if (!module || hostOf(module.providers.get(module.metatype))?.instance !== node) return [];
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
      if (!known.wrappers.includes(wrapper)) known.wrappers.push(wrapper);
      return;
    }
    const entry = { instance, token: tokenOf(wrapper), module, wrappers: [wrapper] };
    this.#entries.set(instance, entry);
    this.#copies.set(undecorated(instance), instance);
    if (wrapper.forwardRef) this.#copies.set(Object.getPrototypeOf(instance), instance);
    found.push(entry);
  }
}

/** What the `useValue` providers of this token hold, in the modules of this class. Nothing if it has none. */
export function valuesIn(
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
