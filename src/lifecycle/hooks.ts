import { findConflicts } from '../engine/conflicts.js';
import { Phase } from '../engine/phase.js';
import { signalOf } from '../engine/reason.js';
import { END_OF_PHASE, type Step } from '../engine/step.js';
import type { Provider } from '../nest-compat/providers.js';
import { MethodMarks, type MethodName } from '../util/method-marks.js';
import { chainOf, classNameOf, hasMethods } from '../util/shape.js';
import { oneLine } from '../util/text.js';
import type { Coordinator } from './coordinator.js';
import type { Feature, Host } from './feature.js';
import { SEQUENCE } from './sequence.js';

type Methods = Record<MethodName, (...args: unknown[]) => unknown>;

export type HookSettings = Pick<Step, 'phase' | 'priority' | 'timeout'> & {
  readonly name?: string;
};

export const preDestroyMarks = new MethodMarks<HookSettings>('@PreDestroy()');

const NEST_HOOKS = [
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
] as const;

/** `Class.method`, or the token in place of the class for a plain object. */
export function methodLabel({ instance, token }: Provider, method: MethodName): string {
  return `${classNameOf(instance) ?? token}.${String(method)}`;
}

/** Nest builds a request-scoped class only for requests, so no hook or worker of it is called. */
export function warnOfRequestScope(
  { providers, log }: Host,
  methodsOf: (prototype: object) => Iterable<MethodName>,
): void {
  for (const prototype of providers.requestScoped) {
    for (const method of methodsOf(prototype)) {
      log.warnOnce(
        `${oneLine(classNameOf(prototype))}.${String(method)} will never be called: its class is ` +
          'request-scoped, or injects something that is. Move it to a provider of default scope.',
        'hook-never-runs',
      );
    }
  }
}

/** Turns `@PreDestroy` methods and Nest's three shutdown hooks into steps. */
export class Hooks implements Feature {
  readonly #host: Coordinator;
  /** Only an explicit phase or priority can go against the injection order. */
  #hasExplicitOrder = false;

  constructor(host: Coordinator) {
    this.#host = host;
  }

  onProvider({ instance }: Provider): void {
    preDestroyMarks.on(instance).forEach((settings) => {
      this.#hasExplicitOrder ||= isExplicit(settings);
    });
  }

  onBuilt(): void {
    warnOfRequestScope(this.#host, (prototype) => [
      ...preDestroyMarks.on(prototype).keys(),
      ...NEST_HOOKS.filter((hook) => hasMethods(prototype, [hook])),
    ]);
  }

  onReady(): void {
    const { providers, added } = this.#host;
    const registered = [...added.keys()];
    for (const { name, owner, quiet } of registered) {
      if (!owner || quiet || providers.nodeOf(owner)) continue;
      this.#warn(
        `The owner of ${name} is not a provider, so the hook runs as one with no owner. Pass the object that Nest injects.`,
      );
    }
    if (!this.#hasExplicitOrder && !registered.some(isExplicit)) return;
    const steps = [...registered, ...providers.all.flatMap((provider) => this.stepsOf(provider))];
    for (const { dependency, dependent } of findConflicts(steps, providers)) {
      this.#warn(
        `${describe(dependency)} runs before ${describe(dependent)}, whose provider injects it ` +
          'and may find it closed. Their phases and priorities ask for that order: give the first a lower priority.',
      );
    }
  }

  stepsOf(provider: Provider): Step[] {
    const owner = provider.instance as Methods;
    const prototype = Object.getPrototypeOf(owner);
    const common = { owner, ignoreFailure: !this.#host.startUp.isInitialised(provider) };
    const steps = new Map<MethodName, Step>();

    for (const [method, settings] of preDestroyMarks.on(prototype)) {
      const name = methodLabel(provider, method);
      steps.set(method, {
        name,
        ...common,
        ...settings,
        run: (context) => owner[method]!(context),
      });
    }
    for (const method of NEST_HOOKS) {
      if (steps.has(method) || !hasHook(owner, method)) continue;
      steps.set(method, {
        name: methodLabel(provider, method),
        rank: this.#host.providers.rankOf(provider),
        ...common,
        ...SEQUENCE[method],
        run: ({ reason }) =>
          method === 'onModuleDestroy' ? owner[method]!() : owner[method]!(signalOf(reason)),
      });
    }
    steps.forEach((step, method) => steps.set(method, this.#host.asHook(step)));
    if (steps.size < 2) return [...steps.values()];

    // A subclass goes before its base class, on whose resources it builds.
    const declared = new Set([...chainOf(prototype).flatMap(Reflect.ownKeys), ...steps.keys()]);
    return [...declared].flatMap((method) => steps.get(method) ?? []);
  }

  #warn(message: string): void {
    this.#host.log.warnOnce(oneLine(message), 'order-conflict');
  }
}

function isExplicit({ phase, priority }: Pick<Step, 'phase' | 'priority'>): boolean {
  return phase === Phase.Final || (phase === Phase.Close && priority !== 0);
}

function describe({ name, phase, priority }: Step): string {
  return `${name} (${phase}${priority && priority !== END_OF_PHASE ? `, priority ${priority}` : ''})`;
}

/** It asks as Nest does, so a Proxy may answer. One may also throw for what it does not know. */
function hasHook(owner: Methods, method: string): boolean {
  try {
    return typeof owner[method] === 'function';
  } catch {
    return false;
  }
}
