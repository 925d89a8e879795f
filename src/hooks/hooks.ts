import { Phase } from '../core/phase.js';
import { SEQUENCE } from '../core/sequence.js';
import type { ShutdownContext, Step } from '../core/step.js';
import { methodLabel, type Provider } from '../nest-compat/providers.js';
import { signalOf } from '../process/reason.js';
import { MethodMarks, type MethodName } from '../util/method-marks.js';
import { chainOf, classNameOf } from '../util/shape.js';
import { show } from '../util/text.js';

type Methods = Record<MethodName, (...args: unknown[]) => unknown>;

export type HookSettings = Pick<Step, 'phase' | 'priority' | 'timeout'> & {
  readonly name?: string;
};

export const preDestroyMarks = new MethodMarks<HookSettings>('@PreDestroy()');

/** What `withPreDestroy()` declares. */
export interface FactoryHook extends HookSettings {
  readonly name: string;
  invoke(instance: object, context: ShutdownContext): unknown;
}

/** The hooks of `withPreDestroy()`, by the provider's `useFactory`. */
export const factoryHooks = new WeakMap<object, readonly FactoryHook[]>();

export const factoryHooksOf = (wrappers: Provider['wrappers']): FactoryHook[] =>
  wrappers.flatMap(({ metatype }) => factoryHooks.get(metatype!) ?? []);

/** The hooks that the option `stopFirst` moves to the trigger. */
const MOVABLE_HOOKS = ['onModuleDestroy', 'beforeApplicationShutdown'] as const;

export const NEST_HOOKS = [...MOVABLE_HOOKS, 'onApplicationShutdown'] as const;

export interface HookOrder {
  /** The place of the provider's module in the order in which Nest destroys modules. */
  readonly rank: number;
  /** Whether its module's init hooks have run. If not, a failure of Nest's hooks leaves the exit code alone. */
  readonly isInitialised: boolean;
  /** Whether the start-up was completed. If not, the same goes for its `@PreDestroy` hooks. */
  readonly hasStarted: boolean;
  readonly stopsFirst: boolean;
}

/** Steps by the name of their method, or by their `FactoryHook`. */
type Steps = Map<MethodName | FactoryHook, Step>;

/** The steps of `@PreDestroy` and `withPreDestroy()`, each with these `common` fields. */
export function preDestroyHooksOf(provider: Provider, common: Partial<Step>): Steps {
  const instance = provider.instance as Methods;
  const steps: Steps = new Map();
  for (const [method, settings] of preDestroyMarks.on(Object.getPrototypeOf(instance))) {
    const run: Step['run'] = (context) => instance[method]!(context);
    const name = methodLabel(provider, method);
    steps.set(method, { name, ...settings, ...common, isHook: true, run });
  }
  for (const hook of factoryHooksOf(provider.wrappers)) {
    const run: Step['run'] = (context) => hook.invoke(instance, context);
    steps.set(hook, { ...hook, ...common, isHook: true, run });
  }
  return steps;
}

/** All steps of a provider: those above, and those of Nest's three shutdown hooks. */
export function hooksOf(
  provider: Provider,
  { rank, isInitialised, hasStarted, stopsFirst }: HookOrder,
): Step[] {
  const owner = provider.instance as Methods;
  const prototype = Object.getPrototypeOf(owner);
  const ignoreFailure = !isInitialised && !hasStarted;
  const steps = preDestroyHooksOf(provider, { owner, ignoreFailure });
  for (const method of NEST_HOOKS) {
    if (steps.has(method) || !hasHook(owner, method)) continue;
    steps.set(method, {
      name: methodLabel(provider, method),
      rank,
      owner,
      isHook: true,
      ...SEQUENCE[method],
      ignoreFailure: !isInitialised,
      ...(MOVABLE_HOOKS.some((hook) => hook === method) &&
        (stopsFirst ? { stopsIn: Phase.Announce } : { stopFirstName: tokenAsCode(provider) })),
      run: ({ reason }) =>
        method === 'onModuleDestroy' ? owner[method]!() : owner[method]!(signalOf(reason)),
    });
  }
  if (steps.size < 2) return [...steps.values()];

  // A subclass goes before its base class, on whose resources it builds.
  const declared = new Set([...chainOf(prototype).flatMap(Reflect.ownKeys), ...steps.keys()]);
  // Hooks of `stopFirst` start in this order too, and Nest runs this one after `onModuleDestroy`.
  const second = 'beforeApplicationShutdown';
  if (steps.get(second)?.stopsIn && declared.delete(second)) declared.add(second);
  return [...declared].flatMap((method) => steps.get(method) ?? []);
}

function tokenAsCode({ instance, token }: Provider): string {
  return token === classNameOf(instance) ? token : show(token);
}

/** Whether the instance has a hook that `stopFirst` moves, and that no `@PreDestroy` has given another place. */
export function canStopFirst(instance: object): boolean {
  const marks = preDestroyMarks.on(Object.getPrototypeOf(instance));
  return MOVABLE_HOOKS.some((hook) => hasHook(instance as Methods, hook) && !marks.has(hook));
}

/** It reads the property as Nest does, so a Proxy may answer. Some throw for a name that they lack. */
function hasHook(owner: Methods, method: string): boolean {
  try {
    return typeof owner[method] === 'function';
  } catch {
    return false;
  }
}
