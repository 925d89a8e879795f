import { constants } from 'node:os';
import type { ShutdownReason } from '../engine/reason.js';

/** EX_TEMPFAIL: the supervisor should start the process again. */
const RESTART = 75;

export interface Ending {
  /** The first trigger that asked for an exit. */
  readonly reason: ShutdownReason;
  readonly crashed: boolean;
  /** Whether a step failed or timed out. */
  readonly failed: boolean;
  /** Whether this is a service, as opposed to a script. */
  readonly serves: boolean;
}

export function exitCodeOf({ reason, crashed, failed, serves }: Ending): number {
  if (crashed) return 1;
  if (reason.kind === 'restart') return RESTART;
  if (reason.kind === 'signal' && !serves) return interruptedBy(reason.signal);
  return failed ? 1 : 0;
}

export function interruptedBy(signal: string): number {
  return 128 + constants.signals[signal as NodeJS.Signals];
}
