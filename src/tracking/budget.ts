// Every limit on work that may never end, and on what a test's `close()` waits for. Each kind of work
// is recognised where its protocol is known, and takes its time from here.
import { stepLimit, type Limits } from '../engine/limits.js';
import { Phase } from '../engine/phase.js';

/** Just under the documented 3 s, so that a late timer does not break that promise. */
const LOOP_MS = 2900;
/** Just under the documented 2 s and 100 ms, for the same reason. */
const BRIEF_MS = 1900;
const TEST_LOOP_MS = 80;

/**
 * - `deploy`: nobody is waiting, and all work matters.
 * - `crash`: the error may have left any call hanging.
 * - `developer`: somebody is watching, after a bare `close()`, Ctrl+C or a restart by a watcher.
 * - `test`: a bare `close()` of a testing module or under fake timers. A suite has hundreds of them.
 */
export type Occasion = 'deploy' | 'crash' | 'developer' | 'test';

/** The times of one shutdown, in milliseconds. What ends in `At` counts from the trigger. */
export interface Budget {
  // Running calls and outbound requests. docs/running-calls.md has the rule.
  /** Whether a running call is awaited until it ends. If not, it has only the allowance. */
  readonly awaitsCallsInFull: boolean;
  /** The time that all waits for calls which may never end share. */
  readonly allowanceMs: number;
  /** The last part of the allowance, which is kept for after the hooks. */
  readonly keptMs: number;
  /** A call that has run for this long at the trigger is a loop. */
  readonly loopAgeMs: number;
  /** The longest wait for a loop. */
  readonly loopMs: number;
  /** A call that still runs then is awaited like a loop, once it has had `minCallMs`. */
  readonly callsEndAt: number;
  readonly minCallMs: number;
  /** Where the hooks' reserve begins. From then on, no hook waits for what it may stop itself. */
  readonly reserveAt: number;
  /** No wait for calls goes on beyond this. */
  readonly endsAt: number;
  /** A wait that lasts this long forces a garbage collection, to find work that can never end. */
  readonly collectionMs: number;
  /** A hook that has waited this long for calls, and then runs for half as long, may belong in `stopFirst`. */
  readonly heldMs: number;

  // The work of servers and consumers.
  /** How long the stream of a gateway or a microservice may go on after its server has stopped. */
  readonly streamMs: number;
  /**
   * A stream that has given no value for this long is a subscription, and no slow reply. So is a
   * response whose client left this long ago.
   */
  readonly silenceMs: number;
  /** After a crash, a request with no handler left is cut once no byte has moved for this long. */
  readonly stallMs: number;
  /** Set only for a test's `close()`: the time for work that Nest alone would not wait for at all. */
  readonly testCloseMs?: number;
}

export function budgetFor(occasion: Occasion, limits: Limits): Budget {
  const { timeout } = limits;
  const reserveAt = stepLimit(limits, timeout, Phase.Drain);
  const loopMs = Math.min(LOOP_MS, timeout / 8);
  const deploy: Budget = {
    awaitsCallsInFull: true,
    allowanceMs: timeout / 3,
    keptMs: loopMs,
    loopAgeMs: 10 * timeout,
    loopMs,
    callsEndAt: reserveAt,
    minCallMs: loopMs,
    reserveAt,
    endsAt: reserveAt + Math.min(loopMs, (timeout - reserveAt) / 2),
    collectionMs: timeout / 5,
    heldMs: Math.min(2000, timeout / 10),
    streamMs: timeout / 10,
    silenceMs: timeout,
    stallMs: 3000,
  };
  const crash: Budget = { ...deploy, awaitsCallsInFull: false };
  const developer: Budget = {
    ...crash,
    allowanceMs: BRIEF_MS,
    keptMs: BRIEF_MS / 5,
    loopMs: BRIEF_MS,
    callsEndAt: BRIEF_MS,
    minCallMs: BRIEF_MS,
  };
  const test: Budget = { ...developer, loopMs: TEST_LOOP_MS, streamMs: 0, testCloseMs: 2000 };
  return { deploy, crash, developer, test }[occasion];
}
