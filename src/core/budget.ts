// All the limits on work that may never end, and on what a test's `close()` waits for. The code that knows a
// protocol recognises that protocol's work, and takes the time for it from here.
import { stepLimit, type Limits } from './limits.js';
import { Phase } from './phase.js';

/** Just under the documented 3 s for a loop, so that a late timer does not break that promise. */
const LOOP_MS = 2900;
/**
 * Just under the documented 2 s for a developer's shutdown and 100 ms for a loop in a test, again to allow
 * for a late timer.
 */
const BRIEF_MS = 1900;
const TEST_LOOP_MS = 80;
/**
 * The part of a developer's 2 s that work which may never end can use. The rest is left for the loops that
 * hooks stop.
 */
const BRIEF_GRACE_MS = 1500;

/**
 * An occasion is the situation in which a shutdown happens. It decides how long the shutdown waits for work
 * that may never end. `Settings.occasionOf()` chooses it.
 *
 * - `deploy`: no person is waiting, and all work matters. The same goes for a script's bare `close()`.
 * - `crash`: the error may have left any call hanging.
 * - `developer`: somebody is watching, after a server's bare `close()`, Ctrl+C or a restart by a watcher.
 * - `test`: a bare `close()` of a testing module or under fake timers. A suite has hundreds of these.
 */
export type Occasion = 'deploy' | 'crash' | 'developer' | 'test';

/** The times of one shutdown, in milliseconds. A field whose name ends in `At` counts from the trigger. */
export interface Budget {
  // Running calls, outbound requests and connections. docs/background-work.md has the rule.
  /**
   * A call that begins more than this long into Drain's wait is late, and does not hold Drain. This is also
   * how long an outbound HTTP write may take to get its answer, and how long requests get after a crash.
   */
  readonly graceMs: number;
  /** How long to wait for a loop, which is a call that has been running since the start-up. */
  readonly loopMs: number;
  /** A call that is older than this at the trigger may be a loop. */
  readonly loopAgeMs: number;
  /** A timer in the field of a provider with no hook is awaited if it is due within this time. */
  readonly timerMs: number;
  /** How long a write to a connection may take to get its answer, and how long that answer may keep arriving. */
  readonly connectionMs: number;
  /** How long a call is awaited, from its own start or from that of Drain's wait, whichever came first. */
  readonly callsMs: number;
  /** How long any undeclared work is awaited, from the start of Drain's wait. */
  readonly totalMs: number;
  /**
   * When the time reserved for the hooks begins. From then on, no hook waits for calls that the hook itself
   * may stop.
   */
  readonly drainEndsAt: number;
  /** No wait goes on beyond this, so that the hooks keep half of the reserve or more. */
  readonly endsAt: number;
  /** A wait that lasts this long forces a garbage collection, to find work that can never end. */
  readonly collectionMs: number;

  // The work of servers and consumers.
  /**
   * How long a WebSocket gateway's streams and further messages, or further MQTT messages, may go on after
   * their server has stopped.
   */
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
    loopAgeMs: timeout,
    timerMs: timeout / 5,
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
    timerMs: BRIEF_GRACE_MS,
    connectionMs: BRIEF_GRACE_MS,
    totalMs: BRIEF_MS,
  };
  const test: Budget = {
    ...developer,
    loopMs: TEST_LOOP_MS,
    timerMs: 0,
    connectionMs: 0,
    streamMs: 0,
    testCloseMs: 2000,
  };
  return { deploy, crash, developer, test }[occasion];
}
