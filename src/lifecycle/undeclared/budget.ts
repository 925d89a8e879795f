import { stepLimit, type Limits } from '../../engine/limits.js';
import { Phase } from '../../engine/phase.js';

/** Just under the documented 3 s, so that a late timer does not break that promise. */
const LOOP_MS = 2900;
/** Just under the documented 2 s and 100 ms, for the same reason. */
const BRIEF_MS = 1900;
const TEST_LOOP_MS = 80;

/** The time that one shutdown has for undeclared work. What ends in `At` counts from the trigger. */
export interface Budget {
  /** If not, the allowance covers every call. */
  readonly awaitsCallsInFull: boolean;
  /** What all work that may never end shares. */
  readonly allowanceMs: number;
  /** The last part of that, which is kept for after the hooks. */
  readonly keptMs: number;
  /** The longest wait for a loop. */
  readonly loopMs: number;
  /** A call that still runs then is awaited like a loop, once it has had `minCallMs`. */
  readonly callsEndAt: number;
  readonly minCallMs: number;
  /** Where the hooks' reserve begins. From then on, no hook waits for what it may stop itself. */
  readonly reserveAt: number;
  /** No wait goes on beyond this. */
  readonly endsAt: number;
}

/**
 * - `crash`: the error may have left any call hanging.
 * - `developer`: somebody is watching, after a bare `close()`, Ctrl+C or a restart by a watcher.
 * - `test`: a testing module's bare `close()`, of which a suite has hundreds.
 */
export type Occasion = 'deploy' | 'crash' | 'developer' | 'test';

export function budgetFor(occasion: Occasion, limits: Limits): Budget {
  const { timeout } = limits;
  const reserveAt = stepLimit(limits, timeout, Phase.Drain);
  const loopMs = Math.min(LOOP_MS, timeout / 8);
  const endsAt = reserveAt + Math.min(loopMs, (timeout - reserveAt) / 2);
  if (occasion === 'deploy' || occasion === 'crash') {
    return {
      awaitsCallsInFull: occasion === 'deploy',
      allowanceMs: timeout / 3,
      keptMs: loopMs,
      loopMs,
      callsEndAt: reserveAt,
      minCallMs: loopMs,
      reserveAt,
      endsAt,
    };
  }
  return {
    awaitsCallsInFull: false,
    allowanceMs: BRIEF_MS,
    keptMs: BRIEF_MS / 5,
    loopMs: occasion === 'test' ? TEST_LOOP_MS : BRIEF_MS,
    callsEndAt: BRIEF_MS,
    minCallMs: BRIEF_MS,
    reserveAt,
    endsAt,
  };
}
