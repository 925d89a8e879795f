import * as checks from '../engine/option-checks.js';
import type { Duration } from '../engine/option-checks.js';
import { Phase, PHASES } from '../engine/phase.js';
import type { ShutdownContext, Step } from '../engine/step.js';

export type ShutdownHook = (context: ShutdownContext) => unknown;

export interface PreDestroyOptions {
  /** Default: `Phase.Close`. */
  readonly phase?: Phase;
  /** Higher runs first within the phase. Default: 0, where the injection order decides. */
  readonly priority?: number;
  /** Default: as long as the deadline allows. */
  readonly timeout?: Duration;
  /** Names the hook in the log and the report. Default: `Class.method`. */
  readonly name?: string;
}

export interface RegisterOptions extends PreDestroyOptions {
  readonly name: string;
  /**
   * The provider whose place in the injection order the hook takes; for a factory, the object that
   * it returns. With none, the hook follows all others of its phase and priority.
   */
  readonly owner?: object;
}

export type HookSettings = Pick<Step, 'phase' | 'priority' | 'timeout'> & {
  readonly name?: string;
};

export const DEFAULT_HOOK: HookSettings = { phase: Phase.Close, priority: 0 };

export const HOOK_CHECKS = {
  phase: checks.oneOf(PHASES),
  priority: checks.finiteNumber,
  timeout: checks.positiveDuration,
  name: checks.text,
};
