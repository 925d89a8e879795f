import type { CallsReport, CallWaits } from '../core/application-parts.js';
import { Phase } from '../core/phase.js';
import type { Waiting } from '../core/report/shutdown-log.js';
import { countAs } from '../core/report/verdict.js';
import { SEQUENCE } from '../core/sequence.js';
import { closesSomething, type Step } from '../core/step.js';
import { countLeftovers } from '../process/leftovers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Entry } from '../tracking/entry.js';
import { allowCollection, collectIfDue } from '../tracking/garbage.js';
import type { Origin } from '../tracking/origin.js';
import { nextTurn, sleep } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import { CallHistory, type FollowedCall } from './call-history.js';
import type { CallsHost } from './calls-host.js';
import { DependencyIndex, EXIT, type RelationTo } from './dependency-index.js';
import { HookEffects } from './hook-effects.js';
import { HookTurns } from './hook-turns.js';
import { WaitRule } from './rule.js';
import { UndeclaredEntry } from './undeclared-entry.js';
import type { UndeclaredWork } from './undeclared-work.js';

/**
 * The interval at which a wait polls. It is therefore also the longest pause after which the next call or
 * write still continues a chain of them. It is long enough for a stream to get its next chunk from a disk or
 * a nearby server, and shorter than the period of any usual timer.
 */
const QUIET_MS = 10;
/**
 * How long the exit waits for file operations. A healthy disk needs far less. A disk that hangs, or a read
 * from a pipe, costs no more than this.
 */
const FILE_OPERATIONS_MS = 1000;

interface Host extends Omit<CallsHost, 'dependencies' | 'history'> {
  readonly counted: UndeclaredWork;
}

/** One wait for calls. */
interface Wait {
  readonly relationTo: RelationTo;
  /** The hook that the wait holds back, if any. */
  readonly hook?: Step;
}

/**
 * All the waits of one shutdown for work that nobody has declared. Each wait polls until no call is left to
 * which the `WaitRule` gives more time. The `CallHistory` records what became of the calls. The public
 * methods are documented on `CallWaits`.
 */
export class UndeclaredDrain implements CallWaits {
  readonly turns: HookTurns;
  readonly answers: HookEffects;
  readonly #dependencies: DependencyIndex;
  readonly #history: CallHistory;
  readonly #rule: WaitRule;
  /** The waits for calls that are in progress. */
  readonly #waits = new Set<Wait & { readonly endsAt: number }>();
  /**
   * The names of the sources' work that the forced garbage collection has shown can never end. Undeclared
   * calls are not listed here, because `#history` names them.
   */
  readonly #dropped: string[] = [];
  /** The connections that still had no answer when a wait for answers ended. */
  readonly #unanswered = new Set<object>();
  /** The number of writes to connections when the last wait for answers ended. Those are not awaited again. */
  #awaitedWrites = 0;
  /** The time limit of the most recent wait, for the countdown in the log. */
  #pollEndsAt = Infinity;
  #forbidCollection = ignore;

  constructor(private readonly host: Host) {
    this.#dependencies = new DependencyIndex(host.graph);
    this.#history = new CallHistory(
      this.#dependencies,
      () => this.#now,
      () => this.answers.mayComeNow,
    );
    const shared = { ...host, dependencies: this.#dependencies, history: this.#history };
    this.#rule = new WaitRule(shared);
    this.turns = new HookTurns(shared);
    this.answers = new HookEffects(shared);
  }

  follow(areLoops: boolean, lookAtSources: () => void): void {
    const { counted, engine, trigger } = this.host;
    if (areLoops) counted.markLoops();
    for (const entry of counted.running()) this.#add(entry);
    this.#rule.markPossibleLoops();
    // This callback runs inside the user's call, so an error of ours must not escape from it.
    counted.onBegin = (entry) => engine.guard(() => this.#add(entry));
    this.#forbidCollection = allowCollection({
      // No collection while an outbound request has no answer: on Node 20 it would take the request's
      // `AbortSignal.timeout()` out of an `AbortSignal.any()`, and that timeout would never fire.
      isDue: (waitedMs) => waitedMs >= trigger.budget.collectionMs && !counted.awaitsAnswer,
      look: () => engine.guard(() => [lookAtSources(), counted.running()]),
      onDropped: (work) => work instanceof UndeclaredEntry || this.#dropped.push(work.name),
    });
  }

  /** A call that a hook has started never counts as late. */
  addFromHook(entry: Entry): void {
    this.#history.add(entry as UndeclaredEntry, false, true);
  }

  giveUp(): void {
    for (const call of this.host.counted.running()) {
      if (call.provider && !call.isLoop) call.giveUp();
    }
  }

  awaitedCalls(): Required<Waiting> {
    const calls = new Set<FollowedCall>();
    let leftMs = 0;
    for (const wait of this.#waits) {
      for (const [call, limit] of this.#awaited(wait)) {
        calls.add(call);
        leftMs = Math.max(leftMs, Math.min(limit, wait.endsAt) - this.#now);
      }
    }
    return { name: 'running calls', pending: [...calls].map(({ entry }) => entry.name), leftMs };
  }

  drain(): Promise<void> {
    this.#rule.drainBegins(this.#now);
    return this.#awaitCalls(this.#drainWait);
  }

  drainBriefly(signal: AbortSignal): Promise<void> {
    return this.#awaitCalls(this.#drainWait, this.host.trigger.budget.graceMs, signal);
  }

  before(step: Step): Promise<void> | undefined {
    // A hook with `stopsIn` is listed in `stopFirst`, and has run since the trigger. It drains a consumer,
    // and closes nothing that others use.
    const closes = closesSomething(step) && !step.stopsIn;
    const relationTo = closes ? this.#dependencies.ofHook(step.owner) : this.#flushRelation(step);
    if (!relationTo) return undefined;
    return this.#awaitCalls({ relationTo, hook: step }).then(async () => {
      await this.answers.spaceOut(step);
      const mayEnd = this.turns.callsToEnd(step);
      if (mayEnd) this.turns.note(step);
      this.#history.hookBegins(relationTo, this.#now - QUIET_MS, mayEnd);
      this.answers.hookBegins(step, mayEnd !== undefined);
    });
  }

  originAwaiting(provider: object | undefined): Origin | undefined {
    const mayAwait = ({ owner }: Step): boolean =>
      ['own', 'injected'].includes(this.#dependencies.between(provider, owner)!);
    return this.host.engine.running.find((step) => step.origin?.() && mayAwait(step))?.origin!();
  }

  hookEnded(hook: Step): void {
    void this.answers.hookEnded(hook);
    this.#rule.hookEnded(this.#dependencies.ofHook(hook.owner), this.#now);
    const relationTo = this.#flushRelation(hook);
    if (relationTo) this.#history.flushEnded(relationTo);
  }

  steps(): Step[] {
    const last: Step['run'] = async ({ signal }) => {
      await this.#awaitCalls({ relationTo: EXIT });
      await this.#awaitAnswers();
      // File operations are awaited even if the time for calls is up, because one of them may be writing the
      // log line that says so.
      const hasFiles = (): boolean => !signal.aborted && countLeftovers().fileOperations > 0;
      if (processListeners.isExiting) await this.#pollWhile(hasFiles, FILE_OPERATIONS_MS, Infinity);
      // An answer on a connection may have started another call.
      await this.#awaitCalls({ relationTo: EXIT });
      // A chain that is between two calls has been cut only if its next call begins. Pause to find that out.
      if (this.#history.hookBegins(EXIT, this.#now - QUIET_MS)) await this.#pause();
    };
    const common = { quiet: true, pending: () => [], leftMs: () => this.#pollEndsAt - this.#now };
    return [
      { name: 'connections', ...SEQUENCE.connections, ...common, run: () => this.#awaitAnswers() },
      { name: 'last calls', ...SEQUENCE.undeclaredWork, ...common, run: last },
    ];
  }

  end(cut: string[]): CallsReport {
    this.#forbidCollection();
    this.turns.cancel();
    this.host.counted.onBegin = undefined;
    const dropped = this.#dropped.filter((name) => !cut.includes(name));
    const work = [...this.#history.end(), ...countAs('never-settles', dropped)];
    const stillRunning = this.host.counted.takeUnfinished();
    const { stopFirst } = this.answers;
    return { work, stillRunning, unansweredConnections: this.#unanswered.size, stopFirst };
  }

  /**
   * Drain waits only for the calls that a hook of their own provider would wait for, because that hook may be
   * what stops the others. A call that is reacting to a hook's turn gets all the time that is left.
   */
  get #drainWait(): Wait {
    return { relationTo: (provider) => (this.turns.isReacting(provider) ? 'injected' : 'own') };
  }

  #add(entry: UndeclaredEntry): void {
    this.#history.add(entry, this.#rule.isLate(this.#now), false);
  }

  /**
   * Yields the calls for which a hook must still wait, each with its time limit. A provider's last call is
   * included if it ended at `since` or later.
   */
  *#awaited({ relationTo, hook }: Wait, since?: number): Generator<[FollowedCall, number]> {
    const mayEnd = hook && this.turns.callsToEnd(hook);
    for (const [call, relation] of this.#history.related(relationTo, since)) {
      const limit = mayEnd?.(call) ? 0 : this.#rule.limitOf(call, relation);
      if (this.#now < limit) yield [call, limit];
    }
  }

  /** Waits until a poll finds no call from `#awaited()`, counting those that ended since the previous poll. */
  async #awaitCalls(given: Wait, ms = Infinity, signal?: AbortSignal): Promise<void> {
    const beganAt = this.#now;
    const wait = { ...given, endsAt: Math.min(beganAt + ms, this.#rule.endsAt) };
    let polledAt = beganAt - QUIET_MS;
    this.#rule.waitBegins(wait.relationTo, beganAt);
    this.#waits.add(wait);
    await this.#pollWhile(() => {
      const [[call] = []] = this.#awaited(wait, polledAt);
      polledAt = this.#now;
      // A call that lasts long may be unable to ever end, which only the garbage collector can tell.
      if (call?.entry.weakRef) collectIfDue(polledAt - Math.max(beganAt, call.beganAt));
      return call !== undefined && !signal?.aborted;
    }, ms);
    this.#waits.delete(wait);
  }

  /** Waits until each connection has had an answer to its last write, and no byte has moved between two polls. */
  async #awaitAnswers(): Promise<void> {
    const { connections } = this.host.counted;
    if (!connections) return;
    let seen = { unanswered: [] as object[], traffic: 0 };
    await this.#pollWhile(() => {
      const before = seen;
      seen = connections.activitySince(this.#awaitedWrites);
      return seen.unanswered.length > 0 || seen.traffic !== before.traffic;
    }, this.host.trigger.budget.connectionMs);
    for (const connection of seen.unanswered) this.#unanswered.add(connection);
    this.#awaitedWrites = connections.writes;
  }

  async #pollWhile(isBusy: () => boolean, ms: number, limit = this.#rule.endsAt): Promise<void> {
    const endsAt = (this.#pollEndsAt = Math.min(this.#now + ms, limit));
    while (isBusy() && this.#now < endsAt) await this.#pause();
  }

  /**
   * Sleeps between two polls. After the event loop has stalled, timers run before I/O, so one more turn is
   * awaited in which the sockets are read.
   */
  async #pause(): Promise<void> {
    await sleep(QUIET_MS, this.host.clock);
    await nextTurn(this.host.clock);
  }

  /**
   * For a Flush hook, returns its relation to calls. Such a hook closes nothing, and so cuts no call. But
   * calls that may use the hook's provider can still add to the buffer that it flushes. So the hook's
   * relation to those calls is `own`, as if it were a hook of their own provider.
   */
  #flushRelation({ isHook, phase, owner }: Step): RelationTo | undefined {
    if (!isHook || phase !== Phase.Flush) return undefined;
    const relationTo = this.#dependencies.ofHook(owner);
    const asOwn: RelationTo = (provider) => provider && relationTo(provider) && 'own';
    return Object.assign(asOwn, { candidates: relationTo.candidates });
  }

  get #now(): number {
    return this.host.engine.elapsed;
  }
}
