import { isBefore, Phase } from './phase.js';

/** The options from which the time limit of every step is worked out, in milliseconds. */
export interface Limits {
  /** The one deadline, from the trigger to the exit. */
  readonly timeout: number;
  /** Time set aside for clean-up. A step before Flush is aborted this long before the deadline. */
  readonly reserve: number;
  readonly readinessDelay: number;
}

/**
 * How long a step may run when `left` remains until the deadline. A step before Flush must leave the whole
 * reserve for the hooks. A step from Flush on must leave only a third of the reserve. But every step gets at
 * least half of `left`: one that starts with 2 s left still gets 1 s.
 */
export function stepLimit({ reserve }: Limits, left: number, phase: Phase): number {
  const kept = isBefore(phase, Phase.Flush) ? reserve : reserve / 3;
  return Math.max(left - kept, left / 2, 0);
}

/**
 * The times of a hook that starts after `hangs` hooks have hung one after another. The server that those hooks
 * use may be down, so this hook may hang too. The next step therefore waits for it only for `holdMs`, which
 * shrinks with each hang, so that all these waits take less than half of the time that was left. The hook
 * itself may go on beside the later steps for `limit`, which ends just before the deadline.
 */
export function limitsAfterHangs(left: number, hangs: number): { holdMs: number; limit: number } {
  return { holdMs: left / 3 ** hangs, limit: Math.max(left * 0.9, 0) };
}

/** How long a step has to clean up after its signal has fired, while its dependencies stay open. */
export function unwindLimit(left: number): number {
  return Math.max(Math.min(1000, left / 4), 0);
}

/**
 * How long after the start of Announce the time of one of its steps is up. A slow hook must not keep the
 * listeners open. A step that `keepsServing` may do so for half of `timeout`, which is two thirds of the time
 * before the default reserve. With a longer reserve, too, the last requests keep the other third.
 */
export function announceLimit(limits: Limits, keepsServing = false): number {
  const { timeout, reserve, readinessDelay } = limits;
  const servingMs = keepsServing ? Math.min(timeout / 2, ((timeout - reserve) * 2) / 3) : 0;
  return Math.max(readinessDelay, timeout / 5, servingMs);
}
