import { constants } from 'node:os';
import type { ShutdownReason } from '../engine/reason.js';

/** EX_TEMPFAIL: the supervisor should start the process again. */
const RESTART = 75;

export interface Ending {
  /** The first trigger that asked for an exit. */
  readonly reason: ShutdownReason;
  /** The first few errors that nothing has caught. */
  readonly crashes: Set<unknown>;
  /** Whether the report of any application says that its shutdown has failed. */
  failed: boolean;
  /** Whether this is a service, as opposed to a script. */
  isService: boolean;
  /** What other code has passed to `process.exit()`, if it has called that. */
  requestedCode?: number;
}

export function exitCodeOf({ reason, crashes, failed, isService, requestedCode }: Ending): number {
  const chosen = requestedCode || Number(process.exitCode);
  if (chosen) return chosen;
  if (crashes.size > 0) return 1;
  if (reason.kind === 'restart') return RESTART;
  if (failed) return 1;
  const isInterrupted = reason.kind === 'signal' && !isService && requestedCode === undefined;
  return isInterrupted ? interruptedBy(reason.signal) : 0;
}

export function interruptedBy(signal: string): number {
  return 128 + constants.signals[signal as NodeJS.Signals];
}
