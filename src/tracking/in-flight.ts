import { types } from 'node:util';
import { backgroundClock } from '../util/clock.js';
import { ignore, isAbort, isPostponement } from '../util/waiters.js';
import type { Drainable, OnBegin } from './activity.js';
import { allEnded, Entry } from './entry.js';
import { currentOrigin, currentScope, runAs, runIn } from './origin.js';
import { isPending } from './promise-state.js';

/** A promise, or a function that is given a signal for when its time is up. */
export type Work<T> = PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>);

/** The longest that a call stays in the list of recent calls, which holds the call strongly. */
const RECENT_MS = 100;
/**
 * A settled promise keeps its value in memory. So once the list of recent calls has this many polled
 * promises, the settled promises are taken out.
 */
const MIN_POLLED = 4;

/**
 * A piece of work that nobody has declared, as a node in the list of recent calls. Most calls are brief, and
 * never cost more than this record. A call that lasts gets an `entry`.
 */
export interface Call<Subject = unknown> {
  readonly name: string;
  /** What the call is about, such as a response. */
  readonly subject: Subject;
  /** Set if the only way to tell that the call has ended is to poll the state of this promise. */
  readonly polled: object | undefined;
  previous: Call | undefined;
  next: Call | undefined;
  entry: Entry | undefined;
}

/**
 * Keeps track of named pieces of work that have begun and not ended. There are two kinds.
 *
 * - Work that is sure to report its end, because the user or this library has declared it. Use `begin()`, or
 *   `track()` for a function that wants a signal. Such work is an `Entry` from the start, and counts until it
 *   ends.
 * - Work of other code. Use `watch()` for a promise, and `enter()` for work that has no promise. Such work
 *   also stops counting when it can never end. It starts as a `Call` in a linked list of recent calls, which
 *   is cheap. If it lasts, it is promoted to an `Entry` that holds it weakly, so that the garbage collector
 *   can take it.
 */
export class InFlight implements Drainable {
  #onBegin: OnBegin | undefined;
  readonly #entries = new Set<Entry>();
  #finalizer?: FinalizationRegistry<Entry>;
  /** The end of the list of recent calls. */
  #newest: Call | undefined;
  /** The recent calls that are polled. */
  #polled: Call[] = [];
  #maxPolled = MIN_POLLED;
  #isPromotionScheduled = false;
  /**
   * The promise that `leaveAfter()` has just returned. It is counted already, so a method that only passes it
   * on needs no polling.
   */
  #lastCounted: unknown;
  /** The entry of the work that has begun last during a shutdown, for `watchCall()`. */
  #lastEntered: Entry | undefined;

  /** Whether a shutdown is following this work. */
  get isFollowed(): boolean {
    return this.#onBegin !== undefined;
  }

  get isIdle(): boolean {
    this.#promoteRecentCalls();
    for (const entry of this.#entries) if (entry.isAwaited) return false;
    return true;
  }

  follow(onBegin?: OnBegin): Entry[] {
    this.#onBegin = onBegin;
    return this.running();
  }

  /**
   * Counts a piece of work until the returned function is called. Calling that function again does nothing.
   */
  begin(name: string, abort?: (reason: unknown) => void): () => void {
    return this.add(new Entry(name, { abort }));
  }

  /** `begin()` for an entry that the caller has made. */
  add(entry: Entry): () => void {
    this.#entries.add(entry);
    this.#announce(entry);
    return () => this.#end(entry);
  }

  /** Counts `work` until it settles. Once the work was aborted, its rejection never counts as unhandled. */
  track<T>(name: string, work: Work<T>): Promise<T> {
    const controller = new AbortController();
    const abort = (reason: unknown): void => {
      result.catch(ignore);
      controller.abort(reason);
    };
    const entry = new Entry(name, { abort });
    const end = this.add(entry);
    const run = async (): Promise<T> =>
      typeof work === 'function' ? work(controller.signal) : work;
    const failed = (error: unknown): never => {
      entry.hasFailed = entry.isAborted || !isAbort(error);
      end();
      throw error;
    };
    const result = runAs(entry, run).then((value) => (end(), value), failed);
    return result;
  }

  /** Counts a call until it is passed to `leave()`, or until nothing references it any more. */
  enter<Subject>(name: string, subject: Subject, polled?: object): Call<Subject> {
    const previous = this.#newest;
    const call = { name, subject, polled, previous, next: undefined, entry: undefined };
    if (previous) previous.next = call;
    this.#newest = call;
    if (this.#onBegin || currentOrigin()) this.#announce(this.#makeEntry(call));
    else if (!this.#isPromotionScheduled) this.#schedulePromotion();
    return call;
  }

  leave(call: Call): void {
    this.#lastCounted = undefined;
    if (call.entry) this.#end(call.entry);
    else this.#unlink(call);
  }

  /** Leaves a call that has rejected. */
  fail(call: Call, error?: unknown): void {
    // Only a shutdown sets `onEnd`. Before a shutdown, the error is not inspected.
    if (call.entry?.onEnd) call.entry.hasFailed = !isAbort(error) && !isPostponement(error);
    this.leave(call);
  }

  /**
   * If `result`, which other code has returned, is a promise, counts it until it settles. The caller must
   * pass on the return value of this method in place of `result`.
   *
   * Nothing may be attached to a promise that other code holds too: `then()` would start a lazy query, and
   * would mark a rejection as handled. So such a promise is polled, and is returned as it is.
   *
   * @param isFresh Whether `result` is a promise that nobody else holds, such as the promise of an `async`
   * function. Nobody can tell such a promise from the one that its `then()` returns, so `then()` is used,
   * which is many times faster than polling.
   */
  watch<T>(name: string, result: T, subject?: unknown, isFresh = false): T {
    if (isFresh) return this.leaveAfter(this.enter(name, subject), result);
    if (result === this.#lastCounted || !types.isPromise(result)) return result;
    const call = this.enter(name, subject, result);
    if (call === this.#newest && this.#polled.push(call) >= this.#maxPolled) this.#dropSettled();
    return result;
  }

  /**
   * Calls `start`, and passes its result to `watch()`. During a shutdown, what that work goes on to start is
   * known to have been caused by it.
   */
  watchCall<T>(name: string, start: () => T, subject?: unknown, isFresh = false): T {
    // The work has no entry until it has returned a promise, so its scope begins as a copy of its caller's.
    const scope = this.#onBegin && { ...currentScope() };
    const result = scope ? runIn(scope, start) : start();
    this.#lastEntered = undefined;
    const counted = this.watch(name, result, subject, isFresh && types.isPromise(result));
    if (scope) scope.work = this.#lastEntered ?? scope.work;
    return counted;
  }

  /** The entries of all work that has not ended, including work that was given up. */
  running(): Entry[] {
    this.#promoteRecentCalls();
    for (const entry of this.#entries) if (!entry.isRunning) this.#entries.delete(entry);
    return [...this.#entries];
  }

  awaited(): Entry[] {
    return this.running().filter(({ isGivenUp }) => !isGivenUp);
  }

  names(): string[] {
    return this.awaited().map(({ name }) => name);
  }

  async onIdle(): Promise<void> {
    while (!this.isIdle) await allEnded(this.awaited());
  }

  abort(reason: unknown): void {
    for (const entry of this.awaited()) entry.abort(reason);
  }

  giveUp(): void {
    for (const entry of this.awaited()) entry.giveUp();
  }

  takeUnfinished(): string[] {
    const entries = this.running();
    for (const entry of entries) this.#end(entry);
    return entries.map(({ name }) => name);
  }

  /**
   * Leaves a call when its promise settles, and returns the promise to pass on instead. Nobody else may hold
   * `promise`: see `isFresh` of `watch()`.
   */
  protected leaveAfter<T>(call: Call, promise: T): T {
    this.#lastCounted = (promise as Promise<unknown>).then(
      (value) => (this.leave(call), value),
      (error: unknown) => {
        this.fail(call, error);
        throw error;
      },
    );
    return this.#lastCounted as T;
  }

  /**
   * Makes the entry for a call that is promoted. A subclass returns nothing for a call that is not to count.
   */
  protected entryFor({ name }: Call): Entry | undefined {
    return new Entry(name);
  }

  #announce(entry: Entry | undefined): void {
    if (!entry) return;
    entry.origin = currentOrigin();
    this.#onBegin?.((this.#lastEntered = entry));
  }

  #end(entry: Entry): void {
    entry.end();
    this.#entries.delete(entry);
  }

  #schedulePromotion(): void {
    this.#isPromotionScheduled = true;
    // The timer must not keep an application in memory that nobody has closed.
    const reference = new WeakRef(this);
    backgroundClock.after(RECENT_MS, () => {
      const inFlight = reference.deref();
      if (!inFlight) return;
      inFlight.#isPromotionScheduled = false;
      inFlight.#promoteRecentCalls();
    });
  }

  /**
   * Takes the calls whose polled promises have settled out of the list. The next sweep comes when the
   * remaining number has doubled, so that each promise is polled twice on average.
   */
  #dropSettled(): void {
    this.#polled = this.#polled.filter((call) => isPending(call.polled!) || this.#unlink(call));
    this.#maxPolled = Math.max(MIN_POLLED, 2 * this.#polled.length);
  }

  /** Empties the list of recent calls, and gives each call that is still running an entry. */
  #promoteRecentCalls(): void {
    this.#lastCounted = undefined;
    this.#polled = [];
    this.#maxPolled = MIN_POLLED;
    const calls: Call[] = [];
    for (let call = this.#newest; call; call = call.previous) calls.push(call);
    for (const call of calls.reverse()) this.#makeEntry(call);
  }

  #makeEntry(call: Call): Entry | undefined {
    const { polled } = call;
    this.#unlink(call);
    const entry = polled && !isPending(polled) ? undefined : this.entryFor(call);
    if (!entry) return undefined;
    entry.weakRef = new WeakRef(polled ?? call);
    entry.isPolled = polled !== undefined;
    this.#entries.add((call.entry = entry));
    this.#finalizer ??= new FinalizationRegistry((dead) => dead.isRunning || this.#end(dead));
    this.#finalizer.register(polled ?? call, entry);
    return entry;
  }

  /** Takes a call out of the list of recent calls, if it is in that list. */
  #unlink(call: Call): void {
    const { previous, next } = call;
    if (previous) previous.next = next;
    if (next) next.previous = previous;
    else if (call === this.#newest) this.#newest = previous;
    call.previous = call.next = undefined;
  }
}
