import { WORK_CAUSES, type NamedWork, type WorkCause } from '../core/report/report.js';
import { EXIT, type DependencyIndex, type Relation, type RelationTo } from './dependency-index.js';
import type { UndeclaredEntry } from './undeclared-entry.js';

/** A call, an outbound request or a listener that a shutdown is following. Times count from the trigger. */
export interface FollowedCall {
  readonly entry: UndeclaredEntry;
  readonly beganAt: number;
  /** Whether the call began so late that Drain does not wait for it. */
  readonly isLate: boolean;
  /** The worst thing that has happened to the call. A call with a cause is named in the report. */
  cause?: WorkCause;
  endedAt?: number;
  /** Whether the call is so old that it may be a loop, which a hook of its provider is going to stop. */
  mayBeLoop?: boolean;
}

/** The calls of one provider. All work that has no provider shares one such record. */
interface ProviderCalls {
  readonly unended: Set<FollowedCall>;
  /** The provider's loops, which are the calls that have run since the start-up. */
  readonly loops: UndeclaredEntry[];
  lastEnded?: FollowedCall;
  /** The relations to this provider of all hooks that have begun. */
  readonly metHooks: Set<Relation>;
  /**
   * Whether the provider's calls were still going on when something that they need was closed. Every later
   * call of the provider then counts as cut too.
   */
  wereCut?: boolean;
}

/**
 * Records what happens to the undeclared work of one shutdown: which calls were running, or began, when a
 * hook closed something that they need. The report's causes come from this record alone, and do not depend on
 * how long the shutdown has waited.
 *
 * A "chain" is a series of calls in which each begins shortly after the previous one has ended.
 */
export class CallHistory {
  readonly #byProvider = new Map<object | undefined, ProviderCalls>();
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
   * Begins to follow a call.
   *
   * @param isFromHook Whether a hook has started the call. A hook knows what its own provider has closed, so
   * only the close of an injected provider counts against such a call.
   */
  add(entry: UndeclaredEntry, isLate: boolean, isFromHook: boolean): void {
    const calls = this.#callsOf(entry.provider);
    const call = { entry, beganAt: this.now(), isLate };
    calls.unended.add(call);
    if (entry.isLoop && entry.provider) calls.loops.push(entry);
    entry.onEnd = () => this.#ended(call, calls);
    const isAfterClose = isFromHook ? calls.metHooks.has('injected') : calls.metHooks.size > 0;
    if (calls.wereCut) this.#noteCause(call, 'work-cut');
    else if (isAfterClose && entry.provider) this.#noteCause(call, 'began-after-close');
  }

  /**
   * Yields each running call that is related to a hook, with its relation.
   *
   * @param since A provider's last call is yielded too if it ended at this time or later, because the next
   * call of its chain may be about to begin.
   */
  *related(relationTo: RelationTo, since = Infinity): Generator<[FollowedCall, Relation]> {
    for (const [calls, relation] of this.#providersRelated(relationTo)) {
      for (const call of calls.unended) if (call.entry.isRunning) yield [call, relation];
      if (calls.lastEnded && calls.lastEnded.endedAt! >= since) yield [calls.lastEnded, relation];
    }
  }

  /** The running calls of a hook's own provider, which is `owner`. */
  ownCalls(owner: object | undefined): FollowedCall[] {
    const related = [...this.related(this.dependencies.ofHook(owner))];
    return related.flatMap(([call, relation]) => (relation === 'own' ? call : []));
  }

  /** The loops whose relation to a hook is `wanted`. */
  loopsOf(relationTo: RelationTo, wanted: Relation): UndeclaredEntry[] {
    const related = [...this.#providersRelated(relationTo)];
    return related.flatMap(([{ loops }, relation]) => (relation === wanted ? loops : []));
  }

  /**
   * Whether a loop that is still running may have made this call. Work with no provider, such as an outbound
   * request, may come from any loop.
   */
  mayComeFromLoop({ provider }: UndeclaredEntry): boolean {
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
    mayEnd?: (call: FollowedCall) => boolean,
  ): boolean {
    let cuts = false;
    for (const [call, relation] of this.related(relationTo, since)) {
      const isExcused = !call.entry.isLoop && mayEnd?.(call);
      if (relation === 'injected' && !isExcused) this.#noteCause(call, 'work-cut');
      // A loop is expected to run beside its provider's hook, since that hook is what stops it.
      else if (!call.entry.isLoop) this.#noteCause(call, 'ran-beside-hook');
      if (call.cause === 'work-cut') cuts = this.#callsOf(call.entry.provider).wereCut = true;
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
    for (const [call] of this.related(relationTo)) this.#noteCause(call, 'ran-beside-hook');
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

  *#providersRelated(relationTo: RelationTo): Generator<[ProviderCalls, Relation]> {
    for (const provider of relationTo.candidates?.() ?? this.#byProvider.keys()) {
      const calls = this.#byProvider.get(provider);
      const relation = calls && relationTo(provider);
      if (relation) yield [calls, relation];
    }
  }

  #callsOf(provider: object | undefined): ProviderCalls {
    if (!this.#byProvider.has(provider)) {
      const metHooks = new Set(this.#hooks.flatMap((relationTo) => relationTo(provider) ?? []));
      this.#byProvider.set(provider, { unended: new Set(), loops: [], metHooks });
      if (provider) this.dependencies.add(provider);
    }
    return this.#byProvider.get(provider)!;
  }

  #ended(call: FollowedCall, calls: ProviderCalls): void {
    const { entry } = call;
    calls.unended.delete(call);
    call.endedAt = this.now();
    // A listener is never part of a chain, because only another signal or crash calls it again.
    if (entry.kind !== 'listener') calls.lastEnded = call;
    // If a call rejects after it has met a hook, the hook has cut it. The exception is a loop, or a call that
    // may be part of one: the rejection may be how the hook stopped the loop.
    const hasMetHook = entry.isLoop ? calls.metHooks.size > 0 : call.cause === 'ran-beside-hook';
    if (entry.hasFailed && hasMetHook) {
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
  #noteCause(call: FollowedCall, cause: WorkCause): void {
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
  #mayBeEndless({ entry, isLate }: FollowedCall): boolean {
    if (entry.isLoop || entry.mayBeSubscription) return true;
    return (isLate || entry.kind === 'unanswered') && this.mayComeFromLoop(entry);
  }

  #addToReport({ entry: { name }, cause }: FollowedCall): void {
    if (!cause) return;
    const count = (this.#reported.get(`${cause} ${name}`)?.count ?? 0) + 1;
    this.#reported.set(`${cause} ${name}`, { name, cause, count });
  }
}
