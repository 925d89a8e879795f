import type { Rule } from './order.js';
import type { Phase } from './phase.js';

export type WaitReason = Rule | 'priority' | 'no-owner' | 'sequence';

export interface Wait {
  readonly id: number;
  readonly name: string;
  readonly why: WaitReason;
}

export interface PlannedStep {
  /** Unique in the plan, as names need not be. */
  readonly id: number;
  readonly name: string;
  readonly priority: number;
  /** The most time that it can get. It gets less if the steps before it are slow. */
  readonly limitMs: number;
  /** Its nearest predecessors in its phase. */
  readonly waitsFor: readonly Wait[];
}

export interface PlanData {
  readonly timeoutMs: number;
  readonly reserveMs: number;
  readonly readinessDelayMs: number;
  readonly phases: readonly { readonly phase: Phase; readonly steps: readonly PlannedStep[] }[];
}
