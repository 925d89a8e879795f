import { WORK_CAUSES, type NamedWork, type WorkCause } from '../core/report/report.js';
import { EXIT, type DependencyIndex, type Relation, type RelationTo } from './dependency-index.js';
import type { UndeclaredEntry } from './undeclared-entry.js';

/** A call, an outbound request or a listener, while a shutdown follows it. Times count from the trigger. */
export interface FollowedCall {
  readonly entry: UndeclaredEntry;
  readonly beganAt: number;
  /** Whether it began too late to hold Drain. */
  readonly isLate: boolean;
  /** The worst that has happened to it. */
  cause?: WorkCause;
}

/** The calls of one provider. All work that has no provider shares one. */
interface ProviderCalls {
  readonly unended: Set<FollowedCall>;
  /** Those that have run since the start-up. */
  readonly loops: UndeclaredEntry[];
  lastEnded?: { readonly call: FollowedCall; readonly at: number };
  /** How the hooks that have begun are related to the provider. */
  readonly metHooks: Set<Relation>;
  /** Whether they were still going on when something that they need closed, so that the next is cut too. */
  wereInterrupted?: boolean;
}

/**
 * What happens to the undeclared work of one shutdown: which calls were running, or began, when a
 * hook closed something that they need. How long the shutdown had waited for them plays no part.
 */
export class CallHistory {
  readonly #byProvider = new Map<object | undefined, ProviderCalls>();
  /** For each hook that has begun, how it is related to a provider. */
  readonly #hooks: RelationTo[] = [];
  readonly #named = new Map<string, NamedWork>();

  constructor(
    private readonly dependencies: DependencyIndex,
    private readonly now: () => number,
  ) {}

  /** @param isOfHook Whether a hook has started it, which knows what its own provider has closed. */
  add(entry: UndeclaredEntry, isLate: boolean, isOfHook: boolean): void {
    const calls = this.#callsOf(entry.provider);
    const call = { entry, beganAt: this.now(), isLate };
    calls.unended.add(call);
    if (entry.isLoop && entry.provider) calls.loops.push(entry);
    entry.onEnd = () => this.#ended(call, calls);
    const isAfterClose = isOfHook ? calls.metHooks.has('injected') : calls.metHooks.size > 0;
    if (calls.wereInterrupted) this.#blame(call, 'work-cut');
    else if (isAfterClose && entry.provider) this.#blame(call, 'began-after-close');
  }

  /**
   * The running calls that are related to a hook, and how.
   *
   * @param since A call that has ended since then counts too, as the next of its chain may follow.
   */
  *related(relationTo: RelationTo, since = Infinity): Generator<[FollowedCall, Relation]> {
    for (const [calls, relation] of this.#providersRelated(relationTo)) {
      for (const call of calls.unended) if (call.entry.isRunning) yield [call, relation];
      if (calls.lastEnded && calls.lastEnded.at >= since) yield [calls.lastEnded.call, relation];
    }
  }

  /** The loops to which a hook is related in this way. */
  loopsOf(relationTo: RelationTo, wanted: Relation): UndeclaredEntry[] {
    const related = [...this.#providersRelated(relationTo)];
    return related.flatMap(([{ loops }, relation]) => (relation === wanted ? loops : []));
  }

  /** Whether a loop that is still running may have made this call. Any loop may have sent an outbound request. */
  mayBeOfLoop({ provider }: UndeclaredEntry): boolean {
    for (const caller of provider
      ? this.dependencies.callersOf(provider)
      : this.#byProvider.keys()) {
      if (this.#callsOf(caller).loops.some((loop) => loop.isRunning)) return true;
    }
    return false;
  }

  /** A hook, or the exit, is about to begin. Tells whether that cuts any call. */
  hookBegins(relationTo: RelationTo, since: number): boolean {
    let cuts = false;
    for (const [call, relation] of this.related(relationTo, since)) {
      if (relation === 'injected') this.#blame(call, 'work-cut');
      // Its own hook is what stops a loop.
      else if (!call.entry.isLoop) this.#blame(call, 'ran-beside-hook');
      if (call.cause === 'work-cut')
        cuts = this.#callsOf(call.entry.provider).wereInterrupted = true;
    }
    this.#hooks.push(relationTo);
    for (const [{ metHooks }, relation] of this.#providersRelated(relationTo))
      metHooks.add(relation);
    return cuts;
  }

  /** A Flush hook has written its buffer, and a loop that goes on may still add to that. */
  flushEnded(relationTo: RelationTo): void {
    for (const [call] of this.related(relationTo)) this.#blame(call, 'ran-beside-hook');
  }

  /** Stops following the work, and names what did not end well. What still runs is cut by the exit. */
  end(): NamedWork[] {
    for (const [call] of this.related(EXIT)) {
      call.entry.onEnd = undefined;
      if (call.entry.kind === 'read') call.cause = 'open-request';
      this.#blame(call, 'work-cut');
      this.#name(call);
    }
    return [...this.#named.values()];
  }

  *#providersRelated(relationTo: RelationTo): Generator<[ProviderCalls, Relation]> {
    for (const provider of relationTo.concerned?.() ?? this.#byProvider.keys()) {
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
    // Only a signal or a crash calls a listener again, so none is part of a chain.
    if (entry.kind !== 'listener') calls.lastEnded = { call, at: this.now() };
    // A rejection after a hook shows that the hook has cut it, unless that is how a loop was stopped.
    const hasMetHook = entry.isLoop ? calls.metHooks.size > 0 : call.cause === 'ran-beside-hook';
    if (entry.hasFailed && hasMetHook) {
      this.#blame(call, this.#mayBeEndless(call) ? 'ran-beside-hook' : 'work-cut');
    }
    // If it has met a close, that close may have dropped its promise, and its cause stays.
    if (entry.canNeverEnd && entry.provider) call.cause ??= 'never-settles';
    this.#name(call);
  }

  /** Notes a cause, unless a worse one is known. What may have no end to reach is never "cut". */
  #blame(call: FollowedCall, cause: WorkCause): void {
    const { kind, provider } = call.entry;
    if (kind === 'read') return;
    // A listener that still runs may have had something to save, but may as well be a watchdog.
    if (kind === 'listener') cause = 'ran-beside-hook';
    if (cause === 'work-cut' && this.#mayBeEndless(call)) {
      cause = provider ? 'unstopped-loop' : 'open-request';
    }
    if (!call.cause || WORK_CAUSES.indexOf(cause) < WORK_CAUSES.indexOf(call.cause)) {
      call.cause = cause;
    }
  }

  /** Whether it is a loop, or may be a loop's round or long poll. */
  #mayBeEndless({ entry, isLate }: FollowedCall): boolean {
    return entry.isLoop || ((isLate || entry.kind === 'unanswered') && this.mayBeOfLoop(entry));
  }

  #name({ entry: { name }, cause }: FollowedCall): void {
    if (!cause) return;
    const count = (this.#named.get(`${cause} ${name}`)?.count ?? 0) + 1;
    this.#named.set(`${cause} ${name}`, { name, cause, count });
  }
}
