import type { LaterLimits, WorkReport, WorkWaits } from '../core/application-parts.js';
import { isBefore, Phase } from '../core/phase.js';
import type { Waiting } from '../core/report/shutdown-log.js';
import { countWork } from '../core/report/verdict.js';
import { SEQUENCE } from '../core/sequence.js';
import type { Source } from '../core/source.js';
import { closesSomething, type Step } from '../core/step.js';
import { countLeftovers } from '../process/leftovers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Drainable, OnBegin } from '../tracking/activity.js';
import type { Entry } from '../tracking/entry.js';
import { allowCollection, collectIfDue } from '../tracking/garbage.js';
import { currentScope, useScopes, type Origin } from '../tracking/origin.js';
import { nextTurn } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import { AnswerWaits } from './answer-waits.js';
import { Arrivals } from './arrivals.js';
import type { CallsHost } from './calls-host.js';
import { DependencyIndex, EXIT, type RelationTo } from './dependency-index.js';
import { HookEffects } from './hook-effects.js';
import { HookTurns } from './hook-turns.js';
import { Ledger, QUIET_MS, type FollowedWork } from './ledger.js';
import { WaitRule, type Wait } from './rule.js';
import type { UndeclaredWork } from './undeclared-work.js';

/**
 * How long the exit waits for file operations. A healthy disk needs far less. A disk that hangs, or a read
 * from a pipe, costs no more than this.
 */
const FILE_OPERATIONS_MS = 1000;

/** The relation of a wait to no call at all. Such a wait still lasts for the declared work, as every wait does. */
const DECLARED_ONLY: RelationTo = () => undefined;

interface Host extends Omit<CallsHost, 'dependencies' | 'ledger'> {
  readonly counted: UndeclaredWork;
}

/**
 * All the waits of one shutdown for work. Each wait polls the `Ledger` until no work is left to which the
 * `WaitRule` gives more time. The public members are documented on `WorkWaits`.
 */
export class Waits implements WorkWaits {
  readonly turns: HookTurns;
  readonly answers: HookEffects;
  readonly #dependencies: DependencyIndex;
  readonly #ledger: Ledger;
  readonly #rule: WaitRule;
  readonly #arrivals: Arrivals;
  readonly #answerWaits: AnswerWaits;
  /** The waits that are in progress. */
  readonly #waits = new Set<Wait>();
  /** The sources that are followed, by their work. Two sources may share theirs. */
  readonly #sources = new Map<Drainable, Source>();
  /** The providers whose timers are not awaited: those that have a hook, or whose timers have been awaited. */
  readonly #timersSkipped = new Set<object>();
  /**
   * The names of the sources' work that the forced garbage collection has shown can never end. Undeclared
   * calls are not listed here, because the ledger names them.
   */
  readonly #dropped: string[] = [];
  /** The results of `whileFed()`, which must not outlast the shutdown. */
  readonly #fedSources: Promise<void>[] = [];
  /** What `end()` has to call. It is empty afterwards. */
  readonly #cleanUps = new Set<() => void>();
  #limits?: LaterLimits;

  constructor(private readonly host: Host) {
    this.#dependencies = new DependencyIndex(host.graph);
    this.#ledger = new Ledger(
      this.#dependencies,
      () => this.#now,
      () => this.answers.mayComeNow,
    );
    const shared = { ...host, dependencies: this.#dependencies, ledger: this.#ledger };
    this.#rule = new WaitRule(shared);
    this.#arrivals = new Arrivals(shared);
    this.turns = new HookTurns(shared);
    this.answers = new HookEffects(shared);
    this.#answerWaits = new AnswerWaits({
      ...shared,
      connections: () => host.counted.connections,
      mayBePolling: () => this.#ledger.hasLoop || this.#arrivals.keepsArriving,
      isIgnored: (name) => host.counted.isIgnored(name),
      onUnanswered: () => this.#ping(),
      pollWhile: (isBusy) => this.#pollWhile(() => isBusy() && this.#now < this.#rule.endsAt),
    });
  }

  get hasClosed(): boolean {
    return this.#ledger.hasClosed;
  }

  follow(areLoops: boolean, limits: LaterLimits): void {
    const { counted, engine, trigger } = this.host;
    this.#limits = limits;
    if (areLoops) counted.markLoops();
    this.#follow(counted);
    this.#rule.markPossibleLoops();
    for (const { isHook, owner } of engine.waiting)
      if (isHook && owner) this.#timersSkipped.add(owner);
    const forbidCollection = allowCollection({
      // No collection while an outbound request has no answer: on Node 20 it would take the request's
      // `AbortSignal.timeout()` out of an `AbortSignal.any()`, and that timeout would never fire.
      isDue: (waitedMs) => waitedMs >= trigger.budget.collectionMs && !counted.awaitsAnswer,
      refreshEntries: () =>
        engine.guard(() => [
          [...this.#sources.keys()].map((one) => one.names()),
          counted.running(),
        ]),
      onDropped: ({ name, facts }) => facts.isUndeclared || this.#dropped.push(name),
    });
    this.#cleanUps.add(forbidCollection).add(useScopes());
  }

  followSource(source: Source): void {
    if (this.#sources.has(source.work)) return;
    this.#sources.set(source.work, source);
    this.#follow(source.work, source);
  }

  whileFed(source: Source): Promise<void> | undefined {
    const { provider } = this.#ledger.accountOf(source);
    const isFed = (): boolean => this.#arrivals.mayBeStopped({ source, provider });
    if (!isFed()) return undefined;
    const relationTo = this.#dependencies.ofHook(source.holder);
    this.#fedSources.push(this.#pollWhile(isFed).then(() => this.#awaitWork(relationTo)));
    return this.#fedSources.at(-1);
  }

  giveUp(): void {
    for (const call of this.host.counted.running()) {
      if (call.provider && !call.isLoop) call.giveUp();
    }
  }

  awaitedCalls(): Required<Waiting> {
    const calls = new Set<FollowedWork>();
    let leftMs = 0;
    for (const wait of this.#waits) {
      // The steps of the sources name their own work.
      for (const [call, limit] of this.#awaited(wait)) {
        if (call.source) continue;
        calls.add(call);
        leftMs = Math.max(leftMs, limit - this.#now);
      }
    }
    const { awaited } = this.#answerWaits;
    if (awaited.length > 0)
      leftMs = Math.max(leftMs, this.host.trigger.budget.drainEndsAt - this.#now);
    return {
      name: 'running calls',
      pending: [...[...calls].map(({ entry }) => entry.name), ...awaited],
      leftMs,
    };
  }

  async drain(): Promise<void> {
    const { counted, engine, clock, trigger } = this.host;
    this.#arrivals.drainBegins();
    // Work often starts its successor from a promise callback, or an event its listener, one turn later.
    await nextTurn(clock);
    await this.#awaitWork(DECLARED_ONLY);
    this.#arrivals.declaredWorkEnded();
    this.#rule.declaredWorkEnded(this.#now);
    const followTimers = (): boolean => {
      const leftMs = Math.min(this.#rule.endsAt, trigger.budget.drainEndsAt) - this.#now;
      const ms = Math.min(trigger.budget.timerMs, leftMs - 2 * QUIET_MS);
      return (
        engine.phase === Phase.Drain && ms > 0 && counted.followTimers(ms, this.#timersSkipped)
      );
    };
    do await this.#awaitWork(this.#drainRelation);
    while (followTimers());
    this.#limitSources();
  }

  before(step: Step): Promise<void> | undefined {
    // A hook with `stopsIn` is listed in `stopFirst`, and has run since the trigger. It drains a consumer,
    // and closes nothing that others use.
    const closes = closesSomething(step) && !step.stopsIn;
    const relationTo = closes ? this.#dependencies.ofStep(step) : this.#flushRelation(step);
    return relationTo && this.#before(step, relationTo, closes);
  }

  originAwaiting(provider: object | undefined): Origin | undefined {
    const mayAwait = ({ owner }: Step): boolean =>
      ['own', 'injected'].includes(this.#dependencies.between(provider, owner)!);
    return this.host.engine.running.find((step) => step.origin?.() && mayAwait(step))?.origin!();
  }

  hookEnded(hook: Step): void {
    void this.answers.hookEnded(hook);
    for (const owner of hook.holders ?? [hook.owner]) {
      this.#rule.hookEnded(this.#dependencies.ofHook(owner), this.#now);
    }
    const relationTo = this.#flushRelation(hook);
    if (relationTo) this.#ledger.flushEnded(relationTo);
  }

  steps(): Step[] {
    const answers = (): Promise<void> => this.#answerWaits.wait();
    const last: Step['run'] = async ({ signal }) => {
      await Promise.all([this.#awaitWork(EXIT), ...this.#fedSources]);
      await answers();
      // File operations are awaited even if the time for calls is up, because one of them may be writing the
      // log line that says so.
      const endsAt = this.#now + FILE_OPERATIONS_MS;
      const hasFiles = (): boolean =>
        !signal.aborted && this.#now < endsAt && countLeftovers().fileOperations > 0;
      if (processListeners.isExiting) await this.#pollWhile(hasFiles);
      // An answer on a connection may have started another call.
      await this.#awaitWork(EXIT);
      // A chain that is between two calls has been cut only if its next call begins. Pause to find that out.
      if (this.#ledger.hookBegins(EXIT, this.#now - QUIET_MS)) await this.#pause();
    };
    const leftMs = (): number => this.#answerWaits.endsAt - this.host.clock.now();
    const common = { quiet: true, pending: () => [], leftMs };
    return [
      { name: 'connections', ...SEQUENCE.connections, ...common, run: answers },
      { name: 'connections', ...SEQUENCE.connectionsOfFlush, ...common, run: answers },
      { name: 'last calls', ...SEQUENCE.lastCalls, ...common, run: last },
    ];
  }

  end(isExiting: boolean): WorkReport {
    const { counted } = this.host;
    const sources = [...this.#sources.keys()];
    for (const cleanUp of this.#cleanUps) cleanUp();
    this.#cleanUps.clear();
    this.turns.cancel();
    const lost = sources.flatMap((one) => one.lost ?? []);
    for (const name of lost) this.#ledger.report(name, 'work-cut');
    const dropped = this.#dropped.filter((name) => !lost.includes(name));
    for (const name of dropped) this.#ledger.report(name, 'never-settles');
    for (const name of this.#answerWaits.cut) this.#ledger.report(name, 'ran-beside-hook');
    const { stopFirst } = this.answers;
    const addresses = [...this.#answerWaits.unanswered.values()];
    return {
      work: this.#ledger.end(),
      stillRunning: [...sources, counted].flatMap((one) => one.takeUnfinished()),
      unansweredConnections: addresses.length,
      unansweredAddresses: countWork(addresses),
      ...(stopFirst && { stopFirst }),
      ...(isExiting && {
        leftAtExit: { ...countLeftovers(), heldTimers: countWork(counted.heldTimers()) },
      }),
    };
  }

  /**
   * Drain waits only for calls that began before its grace period ended, because a hook may be needed to stop
   * those that keep coming. The relation `own` gives that wait. A call that is reacting to a hook's turn gets
   * all the time that is left.
   */
  readonly #drainRelation: RelationTo = (provider) =>
    this.turns.isReacting(provider) ? 'injected' : 'own';

  /** Enters the work of one counter in the ledger: what is running, and what begins from now on. */
  #follow(counter: Pick<Drainable, 'follow'>, source?: Source): void {
    const add = (entry: Entry, state: 'running' | 'queued' | 'new'): void => {
      const { origin } = entry;
      const cause = state === 'new' ? currentScope()?.work : undefined;
      // A worker may run for as long as the shutdown does, so what it declares is awaited as usual.
      const isHeld = origin?.isOpen && (!source || origin.kind === 'hook');
      const enter = (): void => {
        const isFromHook =
          Boolean(origin?.isOpen) && (origin!.kind === 'hook' || source !== undefined);
        const work = this.#ledger.add(entry, source, isFromHook);
        if (state === 'running' || entry.kind === 'timer') this.#arrivals.addUnscoped(work);
        else this.#arrivals.add(work, cause, isHeld || state === 'queued');
      };
      if (isHeld) origin.hold(entry, enter);
      else enter();
    };
    // The callback runs inside the user's call, so an error of ours must not escape from it.
    const onBegin: OnBegin = (entry, wasQueued) =>
      this.host.engine.guard(() => add(entry, wasQueued ? 'queued' : 'new'));
    for (const entry of counter.follow(onBegin)) add(entry, 'running');
    this.#cleanUps.add(() => counter.follow());
  }

  async #before(hook: Step, relationTo: RelationTo, closes: boolean): Promise<void> {
    await this.#awaitWork(relationTo, hook);
    const conversation = closes && this.#answerWaits.resume();
    if (conversation) await conversation.then(() => this.#awaitWork(relationTo, hook));
    await this.answers.spaceOut(hook);
    const mayEnd = this.turns.callsToEnd(hook);
    if (mayEnd) this.turns.note(hook);
    this.#ledger.hasClosed ||= closes;
    this.#ledger.hookBegins(relationTo, this.#now - QUIET_MS, mayEnd);
    this.answers.hookBegins(hook, mayEnd !== undefined);
  }

  /**
   * Yields the work for which a wait must go on, each piece with its time limit. An account's last work is
   * included if it ended at `since` or later.
   */
  *#awaited(wait: Wait, since?: number): Generator<[FollowedWork, number]> {
    const mayEnd = wait.hook && this.turns.callsToEnd(wait.hook);
    for (const [work, relation] of this.#ledger.related(wait.relationTo, since)) {
      const limit = mayEnd?.(work) ? 0 : this.#rule.limitOf(work, relation, wait);
      if (this.#now < limit) yield [work, limit];
    }
  }

  /** Waits until a poll finds no work from `#awaited()`, counting what has ended since the previous poll. */
  async #awaitWork(relationTo: RelationTo, hook?: Step): Promise<void> {
    const wait = { relationTo, hook, beganAt: this.#now };
    let polledAt = wait.beganAt - QUIET_MS;
    this.#rule.waitBegins(relationTo, wait.beganAt);
    this.#waits.add(wait);
    await this.#pollWhile(() => {
      const [[work] = []] = this.#awaited(wait, polledAt);
      polledAt = this.#now;
      if (work?.source && isBefore(Phase.Drain, this.host.engine.phase)) this.#limitSources();
      // Work that lasts long may be unable to ever end, which only the garbage collector can tell.
      if (work?.entry.weakRef) collectIfDue(polledAt - Math.max(wait.beganAt, work.beganAt));
      return work !== undefined || Boolean(this.#limits?.isGivingUp);
    });
    this.#waits.delete(wait);
  }

  /** The sources' own steps end with Drain, so the work that they have afterwards needs a time limit anew. */
  #limitSources(): void {
    for (const source of this.#ledger.busySources) this.#limits!.limit(source);
  }

  /** After Flush, a hook may have closed the client. An error only means that the wait takes its few seconds. */
  #ping(): void {
    if (this.host.engine.phase !== Phase.Flush) return;
    for (const { ping } of this.#sources.values()) (async () => ping?.())().catch(ignore);
  }

  async #pollWhile(isBusy: () => boolean): Promise<void> {
    while (isBusy() && this.#cleanUps.size > 0) await this.#pause();
  }

  /**
   * Sleeps between two polls. After the event loop has stalled, timers run before I/O, so one more turn is
   * awaited in which the sockets are read.
   */
  async #pause(): Promise<void> {
    await new Promise<void>((resolve) => {
      // A wait whose step has run out of time must not go on polling after the shutdown.
      const cancel = this.host.clock.after(
        QUIET_MS,
        () => this.#cleanUps.delete(cancel) && resolve(),
      );
      this.#cleanUps.add(cancel);
    });
    await nextTurn(this.host.clock);
  }

  /**
   * For a Flush hook, returns its relation to calls. Such a hook closes nothing, and so cuts no call. But
   * calls that may use the hook's provider can still add to the buffer that it flushes. So the hook's
   * relation to those calls is `own`, as if it were a hook of their own provider.
   */
  #flushRelation(step: Step): RelationTo | undefined {
    if (!step.isHook || step.phase !== Phase.Flush) return undefined;
    const relationTo = this.#dependencies.ofStep(step);
    const asOwn: RelationTo = (provider) => provider && relationTo(provider) && 'own';
    return Object.assign(asOwn, { isFlush: true, candidates: relationTo.candidates });
  }

  get #now(): number {
    return this.host.engine.elapsed;
  }
}
