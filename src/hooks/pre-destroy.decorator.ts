import { checkOptions } from '../util/option-checks.js';
import { DEFAULT_HOOK, HOOK_CHECKS, type PreDestroyOptions } from './hook-options.js';
import { preDestroyMarks } from './hooks.js';

/**
 * Calls the method once at shutdown, with a `ShutdownContext`. By default that is after all work
 * has drained, and after the hooks of everything that injects this provider.
 *
 * The decorator also works on an object that a provider holds in a field. For a factory provider, use
 * `withPreDestroy()`.
 *
 * @example
 * ```ts
 * @PreDestroy({ phase: Phase.Flush, timeout: '2s' })
 * flush({ signal }: ShutdownContext) {
 *   return this.writeBuffered(signal);
 * }
 * ```
 */
export function PreDestroy(options?: PreDestroyOptions): MethodDecorator {
  return preDestroyMarks.decorator((place) =>
    options === undefined
      ? DEFAULT_HOOK
      : { ...DEFAULT_HOOK, ...checkOptions(place, options, HOOK_CHECKS) },
  );
}
