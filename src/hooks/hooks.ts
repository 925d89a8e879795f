// Turns a provider's hooks into steps: `@PreDestroy` methods, `withPreDestroy()` hooks, and Nest's three
// shutdown hooks.
import { Phase } from '../core/phase.js';
import { SEQUENCE } from '../core/sequence.js';
import type { ShutdownContext, Step } from '../core/step.js';
import { methodLabel, prototypeOf, type Provider } from '../nest-compat/providers.js';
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

/** The hooks that the option `stopFirst` moves to the start of the shutdown. */
const MOVABLE_HOOKS = ['onModuleDestroy', 'beforeApplicationShutdown'] as const;

export const NEST_HOOKS = [...MOVABLE_HOOKS, 'onApplicationShutdown'] as const;

/** What decides when a provider's hooks run, and whether their failure counts. */
export interface HookOrder {
  /** The place of the provider's module in the order in which Nest destroys modules. */
  readonly rank: number;
  /**
   * Whether the init hooks of the provider's module have run. If not, a failure of the provider's Nest hooks
   * does not change the exit code.
   */
  readonly isInitialised: boolean;
  /**
   * Whether the start-up was completed. If this and `isInitialised` are both false, a failure of the
   * provider's `@PreDestroy` hooks does not change the exit code either.
   */
  readonly hasStarted: boolean;
  /** Whether the option `stopFirst` names the provider. */
  readonly stopsFirst: boolean;
}

/** Steps by the name of their method, or by their `FactoryHook`. */
type Steps = Map<MethodName | FactoryHook, Step>;

/** The steps of `@PreDestroy` and `withPreDestroy()`, each with these `common` fields. */
export function preDestroyHooksOf(provider: Provider, common: Partial<Step>): Steps {
  const instance = provider.instance as Methods;
  const steps: Steps = new Map();
  for (const [method, settings] of preDestroyMarks.on(prototypeOf(provider))) {
    const run: Step['run'] = (context) => instance[method]!(context);
    const name = methodLabel(provider, method);
    steps.set(method, { name, methodName: name, ...settings, ...common, isHook: true, run });
  }
  for (const hook of factoryHooksOf(provider.wrappers)) {
    const run: Step['run'] = (context) => hook.invoke(instance, context);
    steps.set(hook, { ...hook, ...common, isHook: true, run });
  }
  return steps;
}

/** All steps of a provider: those of `preDestroyHooksOf()`, and those of Nest's three shutdown hooks. */
export function hooksOf(
  provider: Provider,
  { rank, isInitialised, hasStarted, stopsFirst }: HookOrder,
): Step[] {
  const owner = provider.instance as Methods;
  const prototype = prototypeOf(provider);
  const ignoreFailure = !isInitialised && !hasStarted;
  const steps = preDestroyHooksOf(provider, { owner, ignoreFailure });
  for (const method of NEST_HOOKS) {
    if (steps.has(method) || !hasHook(owner, method)) continue;
    steps.set(method, {
      name: methodLabel(provider, method),
      methodName: methodLabel(provider, method),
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

  // A subclass's hooks run before those of its base class, since the subclass builds on the base's resources.
  const declared = new Set([...chainOf(prototype).flatMap(Reflect.ownKeys), ...steps.keys()]);
  // Hooks under `stopFirst` start in this order too. Nest runs `beforeApplicationShutdown` after
  // `onModuleDestroy`, so move it to the end.
  const second = 'beforeApplicationShutdown';
  if (steps.get(second)?.stopsIn && declared.delete(second)) declared.add(second);
  return [...declared].flatMap((method) => steps.get(method) ?? []);
}

/**
 * The provider's token as the user would write it in `stopFirst`: a class name bare, any other token quoted.
 */
function tokenAsCode({ instance, token }: Provider): string {
  return token === classNameOf(instance) ? token : show(token);
}

/** Whether the provider has a hook that `stopFirst` moves, and that no `@PreDestroy` has given another place. */
export function canStopFirst(provider: Provider): boolean {
  const instance = provider.instance as Methods;
  const marks = preDestroyMarks.on(prototypeOf(provider));
  return MOVABLE_HOOKS.some((hook) => hasHook(instance, hook) && !marks.has(hook));
}

/**
 * Whether `owner` has this method. The property is read the way Nest reads it, so a Proxy may supply the
 * hook. Some Proxies throw for a name that they lack.
 */
function hasHook(owner: Methods, method: string): boolean {
  try {
    return typeof owner[method] === 'function';
  } catch {
    return false;
  }
}
