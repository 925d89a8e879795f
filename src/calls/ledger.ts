import { WORK_CAUSES, type NamedWork, type WorkCause } from '../core/report/report.js';
import type { Source } from '../core/source.js';
import type { Entry } from '../tracking/entry.js';
import { EXIT, type DependencyIndex, type Relation, type RelationTo } from './dependency-index.js';

/**
 * The interval at which a wait polls. It is therefore also the longest pause after which the next call or
 * write still continues a chain of them. It is long enough for a stream to get its next chunk from a disk or
 * a nearby server, and shorter than the period of any usual timer.
 */
export const QUIET_MS = 10;

/** A piece of work in the ledger. Times count from the trigger. */
export interface FollowedWork {
  readonly entry: Entry;
  /** The source of declared work, such as an executor or `track()`. */
  readonly source: Source | undefined;
  /** The entry's provider. For declared work, a stand-in for the providers that may have given it to its source. */
  readonly provider: object | undefined;
  readonly beganAt: number;
  /** Whether the work keeps arriving, so that Drain does not wait for it. arrivals.ts decides that. */
  isLate?: boolean;
  /** When the declared work began that has led to this work, or else this work itself. */
  chainBeganAt?: number | undefined;
  /** The worst thing that has happened to the work. Work with a cause is named in the report. */
  cause?: WorkCause;
  endedAt?: number;
  /** Whether the call is so old that it may be a loop, which a hook of its provider is going to stop. */
  mayBeLoop?: boolean;
}

/** The work of one source, or the calls of one provider. All undeclared work with no provider shares one. */
interface Account {
  readonly provider: object | undefined;
  /** For a source: a stand-in like `provider`, for only those that inject its holder themselves. */
  readonly directUsers?: object;
  readonly unended: Set<FollowedWork>;
  /** The provider's loops, which are the calls that have run since the start-up. */
  readonly loops: Entry[];
  lastEnded?: FollowedWork;
  /** The relations to this provider of all hooks that have begun. */
  readonly metHooks: Set<Relation>;
  /**
   * Whether the provider's calls were still going on when something that they need was closed. Every later
   * call of the provider then counts as cut too.
   */
  wereCut?: boolean;
}

/**
 * The one list of a shutdown's work, declared or not, which every wait reads. It also records which work was
 * running, or began, when a hook closed something that it needs. The report's causes come from this record, and
 * do not depend on how long the shutdown has waited.
 *
 * A "chain" is a series of calls in which each begins shortly after the previous one has ended.
 */
export class Ledger {
  /** Whether a hook has begun that may close something. */
  hasClosed = false;
  readonly #bySource = new Map<Source, Account>();
  readonly #byProvider = new Map<object | undefined, Account>();
  /** For each hook that has begun, the function that gives its relation to a provider. */
  readonly #hooks: RelationTo[] = [];
  /** The work for the report, keyed by cause and name. */
  readonly #reported = new Map<string, NamedWork>();

  /** @param isAnswering Whether a hook is running that may answer a request which has outlasted its time. */
  constructor(
    private readonly dependencies: DependencyIndex,
    private readonly now: () => number,
    private readonly isAnswering: () => boolean,
  ) {}

  /**
   * Begins to follow a piece of work.
   *
   * @param isFromHook Whether a hook has started the work, or a worker has declared it. A hook knows what its own
   * provider has closed, so only the close of an injected provider counts against such a call.
   */
  add(entry: Entry, source: Source | undefined, isFromHook: boolean): FollowedWork {
    const account = source ? this.accountOf(source) : this.#callsOf(entry.provider);
    const { provider, metHooks } = account;
    const work = { entry, source, provider, beganAt: this.now() };
    account.unended.add(work);
    if (entry.isLoop && provider) account.loops.push(entry);
    entry.onEnd = () => this.#ended(work, account);
    const isAfterClose = source
      ? !isFromHook && this.#isDeclaredAfterClose(source)
      : provider && (isFromHook ? metHooks.has('injected') : metHooks.size > 0);
    if (account.wereCut) this.#noteCause(work, 'work-cut');
    else if (isAfterClose) this.#noteCause(work, 'began-after-close');
    return work;
  }

  /**
   * The providers behind a source's work are those that inject its holder. If the holder is no provider, they
   * are taken to be those that have a loop.
   */
  accountOf(source: Source): Account {
    const { dependencies } = this;
    const { holder, subject } = source;
    const users = (isDirect: boolean): object[] => {
      if (!holder || !dependencies.isProvider(holder)) {
        return this.loopsOf(EXIT, 'injected').map(({ provider }) => provider!);
      }
      // What a provider holds in a field is its own to use.
      if (isDirect && subject && subject !== holder) return [holder];
      return dependencies.usersOf(holder, isDirect).filter((user) => user !== subject);
    };
    const anyUser = (isDirect: boolean): object => dependencies.anyOf(() => users(isDirect));
    if (!this.#bySource.has(source)) {
      this.#bySource.set(source, { ...accountFor(anyUser(false)), directUsers: anyUser(true) });
    }
    return this.#bySource.get(source)!;
  }

  /**
   * Yields each piece of running work that is related to a hook, with its relation. Declared work is related to
   * every hook, since it may use anything.
   *
   * @param since An account's last work is yielded too if it ended at this time or later, because the next
   * piece of its chain may be about to begin.
   */
  *related(relationTo: RelationTo, since = Infinity): Generator<[FollowedWork, Relation]> {
    for (const account of this.#bySource.values()) {
      for (const work of workOf(account, since))
        yield [work, relationToSource(relationTo, account)];
    }
    for (const [account, relation] of this.#providersRelated(relationTo)) {
      for (const work of workOf(account, since)) yield [work, relation];
    }
  }

  /** The running calls of a hook's own provider, which is `owner`, and the late work that it may have declared. */
  ownWork(owner: object | undefined): FollowedWork[] {
    const relationTo = this.dependencies.ofHook(owner);
    const isOwn = ({ source, isLate, provider }: FollowedWork): boolean =>
      (!source || Boolean(isLate)) && relationTo(provider) === 'own';
    return [...this.related(relationTo)].map(([work]) => work).filter(isOwn);
  }

  /** Whether a call is running that is a loop, or may be one. */
  get hasLoop(): boolean {
    for (const [{ entry, mayBeLoop }] of this.related(EXIT)) {
      if (mayBeLoop || (entry.isLoop && entry.provider)) return true;
    }
    return false;
  }

  /** The sources that have work which is still awaited. */
  get busySources(): Source[] {
    const isBusy = ({ unended }: Account): boolean => {
      for (const { entry } of unended) if (entry.isAwaited) return true;
      return false;
    };
    return [...this.#bySource].flatMap(([source, account]) => (isBusy(account) ? source : []));
  }

  /** Whether a loop of a hook's own provider is running. */
  hasOwnLoop(relationTo: RelationTo): boolean {
    return this.loopsOf(relationTo, 'own').some((loop) => loop.isRunning);
  }

  /** The loops whose relation to a hook is `wanted`. */
  loopsOf(relationTo: RelationTo, wanted: Relation): Entry[] {
    const related = [...this.#providersRelated(relationTo)];
    return related.flatMap(([{ loops }, relation]) => (relation === wanted ? loops : []));
  }

  /**
   * Whether a loop that is still running may have made this call. Work with no provider, such as an outbound
   * request, may come from any loop.
   */
  mayComeFromLoop({ provider }: Entry): boolean {
    for (const caller of provider
      ? this.dependencies.callersOf(provider)
      : this.#byProvider.keys()) {
      if (this.#callsOf(caller).loops.some((loop) => loop.isRunning)) return true;
    }
    return false;
  }

  /**
   * Records that a hook, or the exit, is about to begin. Returns whether any related call counts as cut.
   *
   * @param since As for `related()`.
   * @param mayEnd Whether the hook runs in order to end this call. If so, the hook has cut the call only if
   * the call then rejects.
   */
  hookBegins(
    relationTo: RelationTo,
    since: number,
    mayEnd?: (call: FollowedWork) => boolean,
  ): boolean {
    let cuts = false;
    for (const [call, relation] of this.related(relationTo, since)) {
      const isExcused = !call.entry.isLoop && mayEnd?.(call);
      if (relation === 'injected' && !isExcused) this.#noteCause(call, 'work-cut');
      // A loop is expected to run beside its provider's hook, since that hook is what stops it.
      else if (!call.entry.isLoop) this.#noteCause(call, 'ran-beside-hook');
      if (call.cause !== 'work-cut') continue;
      cuts = true;
      if (!call.source) this.#callsOf(call.provider).wereCut = true;
    }
    this.#hooks.push(relationTo);
    for (const [{ metHooks }, relation] of this.#providersRelated(relationTo))
      metHooks.add(relation);
    return cuts;
  }

  /**
   * Records that a Flush hook has ended. It has written its buffer, but a call or a loop that is still
   * running may add to the buffer afterwards.
   */
  flushEnded(relationTo: RelationTo): void {
    for (const [work] of this.related(relationTo)) {
      if (relationTo(work.provider)) this.#noteCause(work, 'ran-beside-hook');
    }
  }

  /** Adds work that has no entry to the report. */
  report(name: string, cause: WorkCause): void {
    const count = (this.#reported.get(`${cause} ${name}`)?.count ?? 0) + 1;
    this.#reported.set(`${cause} ${name}`, { name, cause, count });
  }

  /** Stops following the work, and returns what did not end well. Work that still runs is cut by the exit. */
  end(): NamedWork[] {
    for (const [call] of this.related(EXIT)) {
      call.entry.onEnd = undefined;
      if (call.entry.kind === 'read') call.cause = 'open-request';
      this.#noteCause(call, 'work-cut');
      this.#addToReport(call);
    }
    return [...this.#reported.values()];
  }

  *#providersRelated(relationTo: RelationTo): Generator<[Account, Relation]> {
    for (const provider of relationTo.candidates?.() ?? this.#byProvider.keys()) {
      const calls = this.#byProvider.get(provider);
      const relation = calls && relationTo(provider);
      if (relation) yield [calls, relation];
    }
  }

  #callsOf(provider: object | undefined): Account {
    if (!this.#byProvider.has(provider)) {
      const metHooks = new Set(this.#hooks.flatMap((relationTo) => relationTo(provider) ?? []));
      this.#byProvider.set(provider, accountFor(provider, metHooks));
      if (provider) this.dependencies.add(provider);
    }
    return this.#byProvider.get(provider)!;
  }

  /**
   * Whether a hook has flushed or closed what declared work may need. A hook that has only just stopped a loop does
   * not count, since the work is then that loop's last turn, unless a direct user of the source needs it too. Nor
   * does the work of an integration count, such as an event, whose handlers' calls show what it needs.
   */
  #isDeclaredAfterClose(source: Source): boolean {
    const { provider, directUsers } = this.accountOf(source);
    const hasClosed = (relationTo: RelationTo): unknown =>
      relationTo(provider) &&
      (relationTo.isFlush ||
        !this.hasOwnLoop(relationTo) ||
        (relationTo(directUsers) ?? 'own') !== 'own');
    return !source.isDiscovered && this.#hooks.some(hasClosed);
  }

  #ended(call: FollowedWork, calls: Account): void {
    const { entry, source } = call;
    calls.unended.delete(call);
    call.endedAt = this.now();
    // A listener is never part of a chain, because only another signal or crash calls it again.
    if (entry.kind !== 'listener') calls.lastEnded = call;
    // If a call rejects after it has met a hook, the hook has cut it. The exception is a loop, or a call that
    // may be part of one: the rejection may be how the hook stopped the loop.
    const hasMetHook = entry.isLoop ? calls.metHooks.size > 0 : call.cause === 'ran-beside-hook';
    // Declared work is also cut if it fails after any close, or after its signal. A job is then handed back.
    const isExposed = source
      ? !source.isDiscovered && (this.hasClosed || entry.isAborted)
      : hasMetHook;
    if (entry.hasFailed && isExposed) {
      this.#noteCause(call, this.#mayBeEndless(call) ? 'ran-beside-hook' : 'work-cut');
    }
    // A call that resolves while a hook is answering requests has been waiting for that hook.
    if (!entry.hasFailed && call.cause === 'work-cut' && this.isAnswering()) {
      call.cause = 'ran-beside-hook';
    }
    // A call that already has a cause keeps it, because the close that it met may be what dropped its
    // promise.
    if (entry.canNeverEnd && entry.provider) call.cause ??= 'never-settles';
    this.#addToReport(call);
  }

  /**
   * Gives a call a cause, unless it has a worse one. Work that may be endless by design is never reported as
   * cut.
   */
  #noteCause(call: FollowedWork, cause: WorkCause): void {
    const { kind, provider } = call.entry;
    if (kind === 'read') return;
    // A signal or crash listener that still runs may have had something to save, but it may as well be a
    // watchdog timer. So it is never reported as cut.
    if (kind === 'listener') cause = 'ran-beside-hook';
    if (cause === 'work-cut' && this.#mayBeEndless(call)) {
      cause = provider ? 'unstopped-loop' : 'open-request';
    }
    if (!call.cause || WORK_CAUSES.indexOf(cause) < WORK_CAUSES.indexOf(call.cause)) {
      call.cause = cause;
    }
  }

  /** Whether the call is a loop, or may be a subscription, or one iteration or one long poll of a loop. */
  #mayBeEndless({ entry, isLate, source }: FollowedWork): boolean {
    if (entry.isLoop || entry.mayBeSubscription) return true;
    return !source && (isLate || entry.kind === 'unanswered') && this.mayComeFromLoop(entry);
  }

  #addToReport({ entry, cause }: FollowedWork): void {
    if (cause && !entry.isReported) this.report(entry.name, cause);
  }
}

function accountFor(provider: object | undefined, metHooks = new Set<Relation>()): Account {
  return { provider, unended: new Set(), loops: [], metHooks };
}

/**
 * The relation of a hook to a source's work. It is `injected` only if a direct user of the source injects the hook's
 * provider. An unrelated hook gets `own`, and so waits for the same work as Drain.
 */
function relationToSource(relationTo: RelationTo, { provider, directUsers }: Account): Relation {
  const relation = relationTo(provider) ?? 'own';
  return relation === 'injected' ? (relationTo(directUsers) ?? 'unknown') : relation;
}

/** An account's running work, and its last if that ended at `since` or later. */
function* workOf(account: Account, since: number): Generator<FollowedWork> {
  for (const work of account.unended) if (work.entry.isRunning) yield work;
  // `lastEnded` is read after the loop, because reading `isRunning` is what ends the work of a polled promise.
  const { lastEnded } = account;
  if (lastEnded && lastEnded.endedAt! >= since) yield lastEnded;
}
