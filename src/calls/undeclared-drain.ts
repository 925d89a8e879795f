import type { CallWaits } from '../core/application-parts.js';
import type { Engine } from '../core/engine.js';
import { Phase } from '../core/phase.js';
import type { ShutdownReport } from '../core/report/report.js';
import type { Waiting } from '../core/report/shutdown-log.js';
import { countAs } from '../core/report/verdict.js';
import { SEQUENCE } from '../core/sequence.js';
import type { Trigger } from '../core/source.js';
import { closesSomething, type Step } from '../core/step.js';
import { countLeftovers } from '../process/leftovers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Entry } from '../tracking/entry.js';
import { allowCollection, collectIfDue } from '../tracking/garbage.js';
import { nextTurn, sleep, type Clock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import { CallHistory, type FollowedCall } from './call-history.js';
import { DependencyIndex, EXIT, type ProviderGraph, type RelationTo } from './dependency-index.js';
import { WaitRule } from './rule.js';
import { UndeclaredEntry } from './undeclared-entry.js';
import type { UndeclaredWork } from './undeclared-work.js';

/**
 * The time between two looks, and so the longest pause after which the next call or write still
 * continues a chain. It is enough for a stream to get its next chunk from a disk or a nearby server,
 * and less than the period of any usual timer.
 */
const QUIET_MS = 10;
/** A healthy disk needs far less. One that hangs, or a read of a pipe, costs no more than this. */
const FILE_OPERATIONS_MS = 1000;

/** Drain waits for every call as a hook of its own provider does: that hook may be what stops it. */
const DRAIN: RelationTo = () => 'own';

interface Host {
  readonly counted: UndeclaredWork;
  readonly clock: Clock;
  readonly graph: ProviderGraph;
  readonly trigger: Trigger;
  readonly engine: Pick<Engine, 'elapsed' | 'guard'>;
}

/**
 * The waits of one shutdown for the work that nobody has declared. Each looks again and again, until
 * no call is left to which the `WaitRule` gives more time. The `CallHistory` notes what became of them.
 */
export class UndeclaredDrain implements CallWaits {
  readonly #dependencies: DependencyIndex;
  readonly #history: CallHistory;
  readonly #rule: WaitRule;
  readonly #waits = new Set<{ readonly relationTo: RelationTo; readonly endsAt: number }>();
  /** The work of sources that the forced collection has dropped. The history names the calls itself. */
  readonly #dropped: string[] = [];
  /** The connections that had no answer when a wait for them ended. */
  readonly #unanswered = new Set<object>();
  /** How many writes to connections there had been by then. Those are not awaited again. */
  #awaitedWrites = 0;
  /** When the wait that began last ends at the latest. */
  #pollEndsAt = Infinity;
  #forbidCollection = ignore;

  constructor(private readonly host: Host) {
    this.#dependencies = new DependencyIndex(host.graph);
    this.#history = new CallHistory(this.#dependencies, () => this.#now);
    this.#rule = new WaitRule(host.trigger, this.#history);
  }

  follow(areLoops: boolean, lookAtSources: () => void): void {
    const { counted, engine, trigger } = this.host;
    if (areLoops) counted.markLoops();
    for (const entry of counted.running()) this.#add(entry);
    // This runs inside the user's call, which a fault of ours must not reach.
    counted.onBegin = (entry) => engine.guard(() => this.#add(entry));
    this.#forbidCollection = allowCollection({
      // On Node 20 a collection would take a request's `AbortSignal.timeout()` out of an `AbortSignal.any()`.
      isDue: (waitedMs) => waitedMs >= trigger.budget.collectionMs && !counted.awaitsAnswer,
      look: () => engine.guard(() => [lookAtSources(), counted.running()]),
      onDropped: (work) => work instanceof UndeclaredEntry || this.#dropped.push(work.name),
    });
  }

  /** Such a call is never late. */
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
    for (const { relationTo, endsAt } of this.#waits) {
      for (const [call, limit] of this.#awaited(relationTo)) {
        calls.add(call);
        leftMs = Math.max(leftMs, Math.min(limit, endsAt) - this.#now);
      }
    }
    return { name: 'running calls', pending: [...calls].map(({ entry }) => entry.name), leftMs };
  }

  drain(): Promise<void> {
    this.#rule.drainBegins(this.#now);
    return this.#awaitCalls(DRAIN);
  }

  drainBriefly(signal: AbortSignal): Promise<void> {
    return this.#awaitCalls(DRAIN, this.host.trigger.budget.graceMs, signal);
  }

  before(step: Step): Promise<void> | undefined {
    // A hook of `stopFirst` has run since the trigger. It is a drain, and closes nothing that others use.
    const closes = closesSomething(step) && !step.stopsIn;
    const relationTo = closes ? this.#dependencies.ofHook(step.owner) : this.#ofFlush(step);
    const begin = (): void => void this.#history.hookBegins(relationTo!, this.#now - QUIET_MS);
    return relationTo && this.#awaitCalls(relationTo).then(begin);
  }

  hookEnded(hook: Step): void {
    this.#rule.hookEnded(this.#dependencies.ofHook(hook.owner), this.#now);
    const ofFlush = this.#ofFlush(hook);
    if (ofFlush) this.#history.flushEnded(ofFlush);
  }

  steps(): Step[] {
    const last: Step['run'] = async ({ signal }) => {
      await this.#awaitCalls(EXIT);
      await this.#awaitAnswers();
      // These get their moment even if the time for calls is up: they may be the log that says so.
      const hasFiles = (): boolean => !signal.aborted && countLeftovers().fileOperations > 0;
      if (processListeners.isExiting) await this.#pollWhile(hasFiles, FILE_OPERATIONS_MS, Infinity);
      // An answer may have begun another call.
      await this.#awaitCalls(EXIT);
      // A chain that is between two calls has been cut only if a next one comes.
      if (this.#history.hookBegins(EXIT, this.#now - QUIET_MS)) await this.#pause();
    };
    const common = { quiet: true, pending: () => [], leftMs: () => this.#pollEndsAt - this.#now };
    return [
      { name: 'connections', ...SEQUENCE.connections, ...common, run: () => this.#awaitAnswers() },
      { name: 'undeclared work', ...SEQUENCE.undeclaredWork, ...common, run: last },
    ];
  }

  end(cut: string[]): Pick<ShutdownReport, 'work' | 'stillRunning' | 'unansweredConnections'> {
    this.#forbidCollection();
    this.host.counted.onBegin = undefined;
    const dropped = this.#dropped.filter((name) => !cut.includes(name));
    const work = [...this.#history.end(), ...countAs('never-settles', dropped)];
    const stillRunning = this.host.counted.takeUnfinished();
    return { work, stillRunning, unansweredConnections: this.#unanswered.size };
  }

  #add(entry: UndeclaredEntry): void {
    this.#history.add(entry, this.#rule.isLate(this.#now), false);
  }

  /** The calls that hold back a hook now, each with the time until which it may. Those that have ended `since` that time count too. */
  *#awaited(relationTo: RelationTo, since?: number): Generator<[FollowedCall, number]> {
    for (const [call, relation] of this.#history.related(relationTo, since)) {
      const limit = this.#rule.limitOf(call, relation);
      if (this.#now < limit) yield [call, limit];
    }
  }

  /** Waits until a look finds no such call, and none that has ended since the look before. */
  async #awaitCalls(relationTo: RelationTo, ms = Infinity, signal?: AbortSignal): Promise<void> {
    const beganAt = this.#now;
    const wait = { relationTo, endsAt: Math.min(beganAt + ms, this.#rule.endsAt) };
    let lookedAt = beganAt - QUIET_MS;
    this.#rule.waitBegins(relationTo, beganAt);
    this.#waits.add(wait);
    await this.#pollWhile(() => {
      const [[call] = []] = this.#awaited(relationTo, lookedAt);
      lookedAt = this.#now;
      // A call that lasts may be one that can never end, which only the garbage collector can tell.
      if (call?.entry.weakRef) collectIfDue(lookedAt - Math.max(beganAt, call.beganAt));
      return call !== undefined && !signal?.aborted;
    }, ms);
    this.#waits.delete(wait);
  }

  /** Waits until each connection has had an answer to its last write, and no byte has moved between two looks. */
  async #awaitAnswers(): Promise<void> {
    const { connections } = this.host.counted;
    if (!connections) return;
    let seen = { unanswered: [] as object[], traffic: 0 };
    await this.#pollWhile(() => {
      const before = seen;
      seen = connections.look(this.#awaitedWrites);
      return seen.unanswered.length > 0 || seen.traffic !== before.traffic;
    }, this.host.trigger.budget.connectionMs);
    for (const connection of seen.unanswered) this.#unanswered.add(connection);
    this.#awaitedWrites = connections.writes;
  }

  async #pollWhile(isBusy: () => boolean, ms: number, limit = this.#rule.endsAt): Promise<void> {
    const endsAt = (this.#pollEndsAt = Math.min(this.#now + ms, limit));
    while (isBusy() && this.#now < endsAt) await this.#pause();
  }

  /** After a stall of the event loop timers come before I/O, so the next turn lets the sockets be read. */
  async #pause(): Promise<void> {
    await sleep(QUIET_MS, this.host.clock);
    await nextTurn(this.host.clock);
  }

  /**
   * How a step is related to calls, if it is a Flush hook. That closes nothing, and so cuts none. But
   * those that may use its provider can still add to the buffer, so it meets them as their own hook would.
   */
  #ofFlush({ isHook, phase, owner }: Step): RelationTo | undefined {
    if (!isHook || phase !== Phase.Flush) return undefined;
    const relationTo = this.#dependencies.ofHook(owner);
    const asOwn: RelationTo = (provider) => provider && relationTo(provider) && 'own';
    return Object.assign(asOwn, { concerned: relationTo.concerned });
  }

  get #now(): number {
    return this.host.engine.elapsed;
  }
}
