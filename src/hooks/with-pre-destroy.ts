import type { FactoryProvider } from '@nestjs/common';
import type { ShutdownContext } from '../core/step.js';
import { tokenOf } from '../nest-compat/providers.js';
import { callback, checkOptions, refuse } from '../util/option-checks.js';
import { isObject } from '../util/shape.js';
import { DEFAULT_HOOK, HOOK_CHECKS, type PreDestroyOptions } from './hook-options.js';
import { factoryHooks, type FactoryHook } from './hooks.js';

/**
 * `@PreDestroy()` for a factory provider. `hook` is called once at shutdown with the object that the factory
 * has returned, by default after the hooks of everything that injects that object. The hook is not called if
 * the factory has returned nothing. The hook's name in the log is `<token>.preDestroy`.
 *
 * @example
 * providers: [withPreDestroy({ provide: Redis, useFactory: () => new Redis() }, (redis) => redis.quit())]
 */
export function withPreDestroy<T extends object | null | undefined>(
  provider: FactoryProvider<T>,
  hook: (instance: NonNullable<T>, context: ShutdownContext) => unknown,
  options?: PreDestroyOptions,
): FactoryProvider<T> {
  callback()(provider?.useFactory, "withPreDestroy(): the provider's useFactory");
  const name = tokenOf({ token: provider.provide });
  const place = `withPreDestroy() for ${name}`;
  const invoke = callback<FactoryHook['invoke']>()(hook, `${place}: the hook`);
  const settings = { ...DEFAULT_HOOK, ...checkOptions(place, options, HOOK_CHECKS) };
  const declared = { name: `${name}.preDestroy`, ...settings, invoke };
  // The hook is keyed by a new factory function, since other providers may share the user's `useFactory`.
  const useFactory = async (...args: unknown[]): Promise<T> => {
    const made: unknown = await provider.useFactory(...args);
    // Only an object has a place in the injection order.
    if (made && !isObject(made)) refuse(`${place}: what the factory returns`, 'an object', made);
    return made as T;
  };
  factoryHooks.set(useFactory, [...(factoryHooks.get(provider.useFactory) ?? []), declared]);
  return { ...provider, useFactory };
}
