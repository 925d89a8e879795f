import { backgroundClock, repeat, sleep, systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { collectIfDue, noteCollected, watchCollection } from './garbage.js';
import type { Origin } from './origin.js';
import { isPending } from './promise-state.js';

const POLL_MS = 2;

/**
 * The kind of a piece of work, which decides how long a shutdown waits for it if nobody has declared it.
 *
 * - `call`: a call of a provider's method, a query, a message that has not been acknowledged yet, or the
 *   answer to an outbound write while that answer arrives. All declared work has this kind too.
 * - `unanswered`: an outbound write that has no answer yet, and so may be a long poll.
 * - `read`: an outbound read, or an open stream.
 * - `listener`: the promise of other code's signal or crash listener, which may wait for anything.
 * - `timer`: the timers of one provider that are about to fire.
 */
export type WorkKind = 'call' | 'unanswered' | 'read' | 'listener' | 'timer';

/** What is known of a piece of work as it begins. */
export interface EntryFacts {
  /** Default: `call`. */
  readonly kind?: WorkKind | undefined;
  /** The object that identifies the work's provider in the dependency graph, if the provider is known. */
  readonly provider?: object | undefined;
  /** Whether the work is a call of a provider's method. Only such a call may be a loop because it is old. */
  readonly isMethod?: boolean;
  /** Whether no source accounts for the work. */
  readonly isUndeclared?: boolean;
  /** Tells the work that its time is up. */
  readonly abort?: ((reason: unknown) => void) | undefined;
}

/**
 * An entry is the record of one piece of work, such as a request, a job or a call, that a shutdown can name,
 * wait for and give up on. `InFlight` keeps the entries.
 */
export class Entry {
  /** For work of other code: an object that stays reachable for as long as the work can still end. */
  weakRef?: WeakRef<object>;
  /**
   * Whether no callback reports the end of the work. `weakRef` then holds a promise, whose state is polled.
   */
  isPolled = false;
  /** When the work began. For work of other code, the entry may be made up to 100 ms after that. */
  readonly since = systemClock.now();
  /** The hook or worker that has started the work. */
  origin?: Origin | undefined;
  /** What a shutdown knows of the work's causes. A WeakMap would slow down the drain of a long queue. */
  lineage?: object;
  /** Whether the work has run since the start-up, so that only a hook is expected to end it. */
  isLoop = false;
  isAborted = false;
  isGivenUp = false;
  /** Whether the work's source reports it as lost, so that the ledger need not. */
  isReported = false;
  /** Whether the work counts as ended because everything that could end it has been garbage-collected. */
  canNeverEnd = false;
  /** Whether the work has rejected. The errors with which work stops on request do not count. */
  hasFailed = false;
  onEnd?: () => void;
  #hasEnded = false;
  #released?: Waiters;

  constructor(
    readonly name: string,
    readonly facts: EntryFacts = {},
  ) {}

  get kind(): WorkKind {
    return this.facts.kind ?? 'call';
  }

  get provider(): object | undefined {
    return this.facts.provider;
  }

  /** Whether the work has no answer yet, and shows that it may never have one by design. */
  get mayBeSubscription(): boolean {
    return false;
  }

  /**
   * This getter has a side effect: it ends the entry if its polled promise has settled, or if its work has
   * been garbage-collected.
   */
  get isRunning(): boolean {
    if (this.weakRef && !this.#hasEnded) {
      const target = this.weakRef.deref();
      // A polled promise may have settled before an ordinary collection took it. Only the forced collection
      // (garbage.ts) shows that such a promise was still pending.
      this.canNeverEnd = !target && (noteCollected(this) || !this.isPolled);
      if (!target || (this.isPolled && !isPending(target))) this.end();
    }
    return !this.#hasEnded;
  }

  get isAwaited(): boolean {
    return !this.isGivenUp && this.isRunning;
  }

  end(): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.onEnd?.();
    this.#released?.wake();
  }

  abort(reason: unknown): void {
    this.isAborted = true;
    this.facts.abort?.(reason);
  }

  giveUp(): void {
    this.isGivenUp = true;
    this.#released?.wake();
  }

  /** Resolves when the entry has ended or is given up. Call this only while `isAwaited` is true. */
  released(): Promise<void> {
    return (this.#released ??= new Waiters()).wait();
  }
}

/** Resolves when each of the entries has ended or was given up. */
export async function allEnded(entries: readonly Entry[]): Promise<void> {
  const since = systemClock.now();
  const unwatch = watchCollection(() => entries.forEach((entry) => entry.isRunning));
  let current: Entry | undefined;
  let stopPolling: (() => void) | undefined;
  const poll = (): unknown => {
    if (current?.weakRef) collectIfDue(systemClock.now() - since);
    // If the work has ended, reading this getter resolves `released()`.
    return current?.isRunning;
  };
  for (current of entries) {
    if (!current.isAwaited) continue;
    if (current.weakRef) stopPolling ??= repeat(POLL_MS, poll);
    await current.released();
  }
  stopPolling?.();
  unwatch();
}

/** Polls until `holds()` returns false. Use it for a package's state whose changes raise no event. */
export async function waitWhile(holds: () => boolean): Promise<void> {
  while (holds()) await sleep(POLL_MS, backgroundClock);
}
