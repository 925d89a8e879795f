import { checkOptions } from '../engine/option-checks.js';
import {
  DEFAULT_HOOK,
  HOOK_CHECKS,
  type HookSettings,
  type PreDestroyOptions,
} from './hook-options.js';
import { MethodMarks } from './method-marks.js';

/** @internal */
export const preDestroyMarks = new MethodMarks<HookSettings>('@PreDestroy()');

/**
 * Calls the method once at shutdown, with a `ShutdownContext`. By default that is after all work
 * has drained, and after the hooks of everything that injects this provider.
 */
export function PreDestroy(options?: PreDestroyOptions): MethodDecorator {
  return preDestroyMarks.decorator((place) =>
    options === undefined
      ? DEFAULT_HOOK
      : { ...DEFAULT_HOOK, ...checkOptions(place, options, HOOK_CHECKS) },
  );
}
