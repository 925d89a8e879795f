import type { OrderRule } from '../order/order.js';
import type { Phase } from '../phase.js';

/** The rule that makes one step wait for another. */
export type WaitReason = OrderRule | 'priority' | 'no-owner' | 'sequence';

/** A step that another step waits for. */
export interface Wait {
  readonly id: number;
  readonly name: string;
  readonly why: WaitReason;
}

/** One step of a plan. */
export interface PlannedStep {
  /** Unique in the plan. Names need not be unique. */
  readonly id: number;
  readonly name: string;
  readonly priority: number;
  /** The most time that the step can get. It gets less if the steps before it are slow. */
  readonly limitMs: number;
  /** For a server, a consumer or a worker: the phase at whose start it stops taking work. */
  readonly stopsIn?: Phase;
  /** Set for a hook that starts when the reserve begins, if its provider still has a long call running then. */
  readonly mayStartEarly?: boolean;
  /** The step's nearest predecessors in its phase, ten at most. */
  readonly waitsFor: readonly Wait[];
  /** Set if the step has more predecessors than `waitsFor` lists. */
  readonly waitsForMore?: boolean;
}

/** What `JSON.stringify()` makes of a plan. */
export interface PlanData {
  readonly timeoutMs: number;
  readonly reserveMs: number;
  readonly readinessDelayMs: number;
  readonly phases: readonly { readonly phase: Phase; readonly steps: readonly PlannedStep[] }[];
}
