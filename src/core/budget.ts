// Every limit on work that may never end, and on what a test's `close()` waits for. Each kind of work
// is recognised where its protocol is known, and takes its time from here.
import { stepLimit, type Limits } from './limits.js';
import { Phase } from './phase.js';

/** Just under the documented 3 s, so that a late timer does not break that promise. */
const LOOP_MS = 2900;
/** Just under the documented 2 s and 100 ms, for the same reason. */
const BRIEF_MS = 1900;
const TEST_LOOP_MS = 80;
/** Of those 2 s, what may never end leaves the last part to the loops that hooks stop. */
const BRIEF_GRACE_MS = 1500;

/**
 * - `deploy`: nobody is waiting, and all work matters.
 * - `crash`: the error may have left any call hanging.
 * - `developer`: somebody is watching, after a bare `close()`, Ctrl+C or a restart by a watcher.
 * - `test`: a bare `close()` of a testing module or under fake timers. A suite has hundreds of them.
 */
export type Occasion = 'deploy' | 'crash' | 'developer' | 'test';

/** The times of one shutdown, in milliseconds. What ends in `At` counts from the trigger. */
export interface Budget {
  // Running calls, outbound requests and connections. docs/running-calls.md has the rule.
  /** A call that begins this long into Drain's wait is late. It is also an HTTP write's time for its answer. */
  readonly graceMs: number;
  /** The wait for a loop. */
  readonly loopMs: number;
  /** Each of the two waits for the answers on connections. */
  readonly connectionMs: number;
  /** The time for calls, from the begin of Drain's wait. */
  readonly callsMs: number;
  /** The same for all undeclared work. */
  readonly totalMs: number;
  /** Where the hooks' reserve begins. From then on, no hook waits for what it may stop itself. */
  readonly drainEndsAt: number;
  /** No wait goes on beyond this, so that the hooks keep half of the reserve or more. */
  readonly endsAt: number;
  /** A wait that lasts this long forces a garbage collection, to find work that can never end. */
  readonly collectionMs: number;

  // The work of servers and consumers.
  /** How long a gateway's streams and further messages, or MQTT's, may go on after their server has stopped. */
  readonly streamMs: number;
  /** Set only for a test's `close()`: the time for work that Nest alone would not wait for at all. */
  readonly testCloseMs?: number;
}

export function budgetFor(occasion: Occasion, limits: Limits): Budget {
  const { timeout } = limits;
  const drainEndsAt = stepLimit(limits, timeout, Phase.Drain);
  const loopMs = Math.min(LOOP_MS, timeout / 8);
  const deploy: Budget = {
    graceMs: timeout / 5,
    loopMs,
    connectionMs: loopMs,
    callsMs: Infinity,
    totalMs: Infinity,
    drainEndsAt,
    endsAt: drainEndsAt + Math.min(loopMs, (timeout - drainEndsAt) / 2),
    collectionMs: timeout / 5,
    streamMs: timeout / 10,
  };
  const crash: Budget = { ...deploy, callsMs: deploy.graceMs };
  const developer: Budget = {
    ...deploy,
    graceMs: BRIEF_GRACE_MS,
    loopMs: BRIEF_MS,
    connectionMs: BRIEF_GRACE_MS,
    totalMs: BRIEF_MS,
  };
  const test: Budget = {
    ...developer,
    loopMs: TEST_LOOP_MS,
    connectionMs: 0,
    streamMs: 0,
    testCloseMs: 2000,
  };
  return { deploy, crash, developer, test }[occasion];
}
