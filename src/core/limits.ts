import { Phase, PHASES } from './phase.js';

/** All in milliseconds. */
export interface Limits {
  /** The one deadline, from the trigger to the exit. */
  readonly timeout: number;
  /** What a hung step leaves for the steps after it. */
  readonly reserve: number;
  readonly readinessDelay: number;
}

/**
 * How long a step may run when `left` remains until the deadline. Work that hangs before Flush
 * leaves the whole reserve for the hooks. A hook from Flush on leaves only a third of it.
 */
export function stepLimit({ reserve }: Limits, left: number, phase: Phase): number {
  const kept = PHASES.indexOf(phase) < PHASES.indexOf(Phase.Flush) ? reserve : reserve / 3;
  return Math.max(left - kept, left / 2, 0);
}

/**
 * The times of a hook that starts late, after `hangs` hooks have hung one after another. Their server
 * may be down, and more may follow. So each holds the next back for less, and together they take less
 * than half of the time. It may still finish beside the later ones, until just before the deadline.
 */
export function lateHookLimits(left: number, hangs: number): { holdMs: number; limit: number } {
  return { holdMs: left / 3 ** hangs, limit: Math.max(left * 0.9, 0) };
}

/** How long a step has, after its signal fired, while its dependencies stay open. */
export function unwindLimit(left: number): number {
  return Math.max(Math.min(1000, left / 4), 0);
}

/** How long Announce may take, so that a slow hook there does not keep the listeners open. */
export function announceLimit({ timeout, readinessDelay }: Limits): number {
  return Math.max(readinessDelay, timeout / 5);
}
