import { Phase, PHASES } from '../core/phase.js';
import type { ShutdownContext } from '../core/step.js';
import * as checks from '../util/option-checks.js';
import type { Duration } from '../util/option-checks.js';
import type { HookSettings } from './hooks.js';

/** Clean-up that a shutdown calls once, and awaits. */
export type ShutdownHook = (context: ShutdownContext) => unknown;

/** When a hook runs, and for how long. */
export interface PreDestroyOptions {
  /** The phase in which the hook runs, as `Phase.Flush` or `'flush'`. Default: `Phase.Close`. */
  readonly phase?: Phase | `${Phase}`;
  /**
   * Within its phase, a hook of a higher priority runs **sooner**. So a database needs a *lower* priority to
   * close last. Usually it needs no priority at all: at equal priority, a provider closes after everything
   * that injects it. `onModuleDestroy` has priority 0.
   *
   * Executors need no priority. They drain in an earlier phase, before anything closes.
   *
   * @default 0
   */
  readonly priority?: number | string;
  /**
   * How long the hook may run before its signal fires, such as `'2s'`. Default: as long as the deadline
   * allows.
   */
  readonly timeout?: Duration;
  /** Names the hook in the log and the report. Default: `Class.method`. */
  readonly name?: string;
}

/** The options of `ShutdownService.register()`. */
export interface RegisterOptions extends PreDestroyOptions {
  /** Names the hook in the log and the report. */
  readonly name: string;
  /**
   * Pass a provider's instance as `owner`, and the hook runs after the hooks of everything that injects that
   * provider. Without an owner, the hook runs after the other hooks of its phase and priority.
   */
  readonly owner?: object;
}

/** @internal */
export const DEFAULT_HOOK: HookSettings = { phase: Phase.Close, priority: 0 };

/** @internal */
export const HOOK_CHECKS = {
  phase: checks.oneOf(PHASES),
  priority: checks.finiteNumber,
  timeout: checks.positiveDuration,
  name: checks.text,
};
