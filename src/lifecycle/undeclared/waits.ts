// The rule for undeclared work, which docs/running-calls.md states for users. Every wait is the same
// three things in a row: running calls in full, loops for a moment, and the rest until all is quiet.
import type { NamedWork } from '../../engine/report.js';
import { END_OF_PHASE, type Step } from '../../engine/step.js';
import type { Budget } from '../../tracking/budget.js';
import { allEnded, type Entry } from '../../tracking/entry.js';
import type { UndeclaredEntry } from '../../tracking/undeclared-entry.js';
import type { Clock } from '../../util/clock.js';
import { Chains, QUIET_MS, type Chain, type Work } from './chains.js';
import { HeldHooks } from './held-hooks.js';
import { Needs, type ProviderGraph } from './needs.js';
import { Stopwatch } from './stopwatch.js';
import { Witness } from './witness.js';

export interface WaitsHost {
  readonly clock: Clock;
  readonly graph: ProviderGraph;
  readonly trigger: { readonly budget: Budget };
  /** Tells the time since the trigger. */
  readonly engine: { readonly elapsed: number };
}

/** What one wait is for. */
interface Scope {
  /** The hook that follows it, if one does. */
  readonly hook?: { readonly owner: object | undefined };
  /** Whether it is the last wait, after all hooks. */
  readonly isLast?: boolean;
  /** Ends it early. */
  readonly signal?: AbortSignal;
}

/** Above any rank of Nest's order, which has one for each module. */
const LATER = 1e9;

type Filter = (work: Work) => boolean;

/** How one shutdown waits for the work that nobody has declared. */
export class Waits {
  readonly heldHooks: HeldHooks;
  readonly #host: WaitsHost;
  readonly #needs: Needs;
  readonly #chains: Chains;
  readonly #witness: Witness;
  /** How much of the allowance has been used. */
  readonly #spent: Stopwatch;
  /** How long all waits together have taken. */
  readonly #waited: Stopwatch;
  /** The loops that have been awaited once, in vain. */
  readonly #awaitedInVain = new WeakSet<Work>();
  /** What each running wait is waiting for. */
  readonly #awaited = new Set<() => Work[]>();

  constructor(host: WaitsHost) {
    this.#host = host;
    this.#needs = new Needs(host.graph);
    this.#chains = new Chains(host.clock, this.#needs);
    this.#witness = new Witness(this.#chains, this.#needs, (work) => this.#isOverdue(work));
    this.#spent = new Stopwatch(host.clock);
    this.#waited = new Stopwatch(host.clock);
    this.heldHooks = new HeldHooks(host, this.#chains, this.#needs, () => this.#waited.ms);
  }

  /** Follows work that is running at the trigger, or begins after it. */
  add(entry: UndeclaredEntry, isOfHook = false): void {
    const work = this.#chains.add(entry, isOfHook);
    this.#witness.began(work);
    this.heldHooks.began(work);
    entry.onEnd = () => {
      this.#chains.end(work);
      this.#witness.ended(work);
    };
  }

  /** The work that something is waiting for now. */
  awaitedNames(): string[] {
    const works = new Set([...this.#awaited].flatMap((select) => select()));
    return [...works].filter(({ entry }) => entry.isAwaited).map(({ entry }) => entry.name);
  }

  /** Waits for all work, except the loops whose hooks are yet to come. */
  settle(): Promise<void> {
    return this.#wait({});
  }

  /** The same, but for no longer than the allowance lasts, whatever is running. */
  async settleBriefly(signal: AbortSignal): Promise<void> {
    const wait = (timeIsUp: AbortSignal): Promise<void> => this.#wait({ signal: timeIsUp });
    await this.#within(this.#msBeforeHooks, wait, signal);
  }

  /** Waits for the work that needs what a hook of `owner` closes. That hook must then run at once. */
  async beforeHook(owner: object | undefined): Promise<void> {
    await this.#wait({ hook: { owner } });
    const related = this.#chains.relatedTo(owner);
    this.#witness.closing(related);
    for (const [chain, relation] of related) {
      // This is the first hook of the loop's own provider, and may stop it. So it is awaited once more.
      if (relation !== 'own' || chain.closedBy.has('own')) continue;
      for (const work of chain.works) this.#awaitedInVain.delete(work);
    }
    this.#chains.noteHookOf(owner, related);
  }

  /**
   * A consumer that we do not know stops in its own hook, and need not inject what it calls. So where
   * only Nest's order of modules decides, an `onModuleDestroy` that would have to wait goes later.
   */
  orderHooks(steps: readonly Step[]): void {
    for (const step of steps) {
      if (step.rank === undefined || step.priority === END_OF_PHASE) continue;
      const related = [...this.#chains.relatedTo(step.owner)];
      const isNeeded = related.some(([, relation]) => relation === 'injected');
      const isCalled = related.some(
        ([chain, relation]) =>
          relation === 'own' && [...chain.running()].some((work) => !this.#isLikeLoop(work)),
      );
      step.rank += LATER * (isNeeded ? 2 : Number(isCalled));
    }
  }

  /** The last wait, which is for reads and open streams too. */
  afterHooks(): Promise<void> {
    return this.#wait({ isLast: true });
  }

  /** Ends the waiting. A chain that is between two calls was cut only if a next one comes, so its gap is awaited. */
  async end(): Promise<void> {
    const chains = this.#chains.all;
    const known = new Set(chains.flatMap(({ works, gap }) => [...works, gap?.after]));
    const gaps = (): Entry[] =>
      chains.flatMap(({ oldest, gap }) =>
        !oldest && gap && known.has(gap.after) ? gap.entry : [],
      );
    this.#witness.interrupt(chains);
    while (gaps().length > 0) await allEnded(gaps());
  }

  /** The work that did not end before what it needs was closed. It leaves no timer behind. */
  named(): NamedWork[] {
    const named = this.#witness.named();
    for (const { gap, works } of this.#chains.all) {
      for (const { entry } of works) entry.onEnd = undefined;
      gap?.entry.end();
    }
    return named;
  }

  async #wait(scope: Scope): Promise<void> {
    if (this.#chains.relatedTo(scope.hook?.owner).size === 0) return;
    await this.#waited.time(this.#byTheRule(scope));
  }

  async #byTheRule(scope: Scope): Promise<void> {
    const hasAllowance = this.#msBeforeHooks > 0;
    // Rule 1: running calls, in full. Once the allowance is used up, the next call of a chain is awaited
    // only before a hook, or a chain with no end would hold each of the other waits for one more call.
    await this.#inFull(scope, (work) => hasAllowance || Boolean(scope.hook) || !work.isRepeat);
    // Rule 3: the loops that a hook has stopped.
    await this.#forLoops(scope);
    // Rule 2: all else until it is quiet, within the part of the allowance that comes before the hooks.
    const isFinite: Filter = (work) => !this.#isLikeLoop(work);
    const isQuiet = await this.#untilQuiet(scope, this.#msBeforeHooks, isFinite);
    if (isQuiet) return;

    // Rule 4: that part is used up. The rest is for the last calls of providers whose hooks have run.
    const isLastCall: Filter = (work) => isFinite(work) && this.#hasHadHooks(work, scope);
    await this.#untilQuiet(scope, this.#msAfterHooks, isLastCall);
    if (hasAllowance) {
      // A call that began while the allowance ran out has not been awaited in full yet. The quiet
      // after it lets its `then()` callbacks run.
      await this.#inFull(scope, (work) => !work.isRepeat);
      await this.#untilQuiet(scope, Math.min(QUIET_MS, this.#msAfterHooks), isFinite);
    }
    // Calls that have become overdue meanwhile count as loops now.
    await this.#forLoops(scope);
  }

  /** Awaits the calls that are running now, each until it ends or is overdue. */
  async #inFull(scope: Scope, filter: Filter): Promise<void> {
    const { awaitsCallsInFull, endsAt } = this.#budget;
    if (!awaitsCallsInFull) return;
    const owed = this.#select(scope, (work) => filter(work) && this.#isOwedInFull(work, scope));
    const select = (): Work[] => owed;
    this.#awaited.add(select);
    for (const work of owed) {
      const wait = (timeIsUp: AbortSignal): Promise<void> => allEnded([work.entry], timeIsUp);
      const leftMs = (): number => Math.min(this.#msUntilOverdue(work), this.#until(endsAt));
      // A timer may fire a little early.
      while (work.entry.isAwaited && leftMs() > 0 && !scope.signal?.aborted) {
        await this.#within(leftMs(), wait, scope.signal);
      }
    }
    this.#awaited.delete(select);
  }

  /** Waits once, for `loopMs` at most, for the loops whose hooks have run. Reads have their turn in the last wait. */
  async #forLoops(scope: Scope): Promise<void> {
    const isWanted: Filter = (work) =>
      this.#isLikeLoop(work) &&
      !this.#awaitedInVain.has(work) &&
      (work.entry.kind === 'read' ? Boolean(scope.isLast) : this.#hasHadHooks(work, scope));
    const ms = Math.min(this.#budget.loopMs, this.#msAfterHooks);
    await this.#untilQuiet(scope, ms, isWanted);
    for (const work of this.#select(scope, isWanted)) this.#awaitedInVain.add(work);
  }

  /** Waits until this work is quiet, using up to `ms` of the allowance. Tells whether it is quiet. */
  async #untilQuiet(scope: Scope, ms: number, filter: Filter): Promise<boolean> {
    const select = (): Work[] => this.#select(scope, filter);
    const gaps = (): Entry[] =>
      [...this.#chains.relatedTo(scope.hook?.owner).keys()].flatMap(({ gap }) =>
        gap && filter(gap.after) ? gap.entry : [],
      );
    const busy = (): Entry[] => [...select().map(({ entry }) => entry), ...gaps()];
    const wait = async (timeIsUp: AbortSignal): Promise<void> => {
      for (let entries = busy(); entries.length > 0 && !timeIsUp.aborted; entries = busy()) {
        await allEnded(entries, timeIsUp);
      }
    };
    if (ms > 0 && busy().length > 0) {
      this.#awaited.add(select);
      await this.#spent.time(this.#within(ms, wait, scope.signal));
      this.#awaited.delete(select);
    }
    return busy().length === 0;
  }

  /** Runs `wait` with a signal that fires after `ms`, or when `signal` does. */
  async #within(
    ms: number,
    wait: (timeIsUp: AbortSignal) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void> {
    if (signal?.aborted) return;
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const cancel = this.#host.clock.after(ms, abort);
    signal?.addEventListener('abort', abort);
    await wait(controller.signal);
    signal?.removeEventListener('abort', abort);
    cancel();
  }

  #select({ hook }: Scope, filter: Filter): Work[] {
    return [...this.#chains.relatedTo(hook?.owner).keys()]
      .flatMap((chain) => [...chain.running()])
      .filter((work) => !work.entry.isGivenUp && filter(work));
  }

  /** Whether it is a call that should end by itself, and so is awaited in full. */
  #isOwedInFull(work: Work, scope: Scope): boolean {
    if (work.entry.kind !== 'call' || this.#isLikeLoop(work)) return false;
    // A call that began after a close may hang on what was closed. Only the hook of another provider
    // that it injects waits for it in full.
    if (work.isLate && !this.#injectsHook(work, scope)) return false;
    // Once the reserve has begun, no built-in step waits for it before its provider's hooks, which may stop it.
    const isInReserve = this.#until(this.#budget.reserveAt) <= 0;
    if (isInReserve && !scope.hook && !this.#hasHadHooks(work, scope)) return false;
    // The calls of a provider that has a loop may be the loop's, and have only the allowance.
    const { provider } = work.chain;
    const isItsLoop = ({ oldest }: Chain): boolean =>
      oldest !== undefined && (oldest.entry.isLoop || (work.isRepeat && this.#isOverdue(oldest)));
    const chains = this.#chains.all.filter((chain) => chain.provider === provider);
    return !provider || !chains.some(isItsLoop);
  }

  /** Whether the hooks of its own provider, which may stop it, are behind it at this wait. */
  #hasHadHooks(work: Work, scope: Scope): boolean {
    if (scope.isLast || this.#injectsHook(work, scope)) return true;
    const isBeforeOwnHook = this.#needs.relation(work.chain.provider, scope.hook?.owner) === 'own';
    return !isBeforeOwnHook && work.chain.closedBy.has('own');
  }

  /** Whether this wait is before the hook of something that its provider injects. */
  #injectsHook({ chain }: Work, { hook }: Scope): boolean {
    return this.#needs.relation(chain.provider, hook?.owner) === 'injected';
  }

  #isLikeLoop(work: Work): boolean {
    return work.entry.isLoop || work.entry.kind === 'read' || this.#isOverdue(work);
  }

  /** Whether a call has outlasted Drain. */
  #isOverdue(work: Work): boolean {
    return !work.entry.isLoop && this.#msUntilOverdue(work) <= 0;
  }

  /** A call that has begun just before the end of Drain, or after it, still gets `minCallMs`. */
  #msUntilOverdue({ entry }: Work): number {
    const { callsEndAt, minCallMs } = this.#budget;
    return Math.max(this.#until(callsEndAt), entry.since + minCallMs - this.#host.clock.now());
  }

  get #budget(): Budget {
    return this.#host.trigger.budget;
  }

  get #msBeforeHooks(): number {
    const { allowanceMs, keptMs, reserveAt } = this.#budget;
    return Math.min(allowanceMs - keptMs - this.#spent.ms, this.#until(reserveAt));
  }

  get #msAfterHooks(): number {
    const { allowanceMs, endsAt } = this.#budget;
    return Math.min(allowanceMs - this.#spent.ms, this.#until(endsAt));
  }

  #until(moment: number): number {
    return moment - this.#host.engine.elapsed;
  }
}
