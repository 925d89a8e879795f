import { types } from 'node:util';
import { backgroundClock } from '../util/clock.js';
import { restoreStackTraceLimit } from '../util/stack-trace-limit.js';
import { ignore, isAbort } from '../util/waiters.js';
import type { Drainable } from './activity.js';
import { allEnded, Entry } from './entry.js';
import { currentOrigin } from './origin.js';
import { isPending } from './promise-state.js';

/** A promise, or a function that is given a signal for when its time is up. */
export type Work<T> = PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>);

/** How long a call stays in the list of recent calls, which holds it strongly. */
const RECENT_MS = 100;
/**
 * A settled promise holds its value in memory. So once this many polled promises are in that list,
 * the settled ones are taken out.
 */
const MIN_POLLED = 4;

/** Work that nobody declared. Most of it is brief, and never costs more than this record. */
export interface Call<Subject = unknown> {
  readonly name: string;
  /** What the call is about, such as a response. */
  readonly subject: Subject;
  /** Set if only the state of this promise tells that the call has ended. */
  readonly polled: object | undefined;
  previous: Call | undefined;
  next: Call | undefined;
  entry: Entry | undefined;
}

/**
 * Named pieces of work that have begun and not ended. There are two kinds.
 *
 * - Work that is sure to report its end, because the user or we have declared it: `begin()`, or
 *   `track()` for a function that wants a signal. It counts until it ends.
 * - Work of other code: `watch()` for a promise, and `enter()` for what has none. It also stops
 *   counting when it can never end. It starts in a linked list, which is cheap. If it lasts, it
 *   becomes an entry that holds it weakly, so that the garbage collector can take it.
 */
export class InFlight implements Drainable {
  /** While it is set, it is given each piece of work as it begins, unless a hook has started that. */
  onBegin: ((entry: Entry) => void) | undefined;
  readonly #entries = new Set<Entry>();
  readonly #isAttributed: boolean;
  #collected?: FinalizationRegistry<Entry>;
  /** The end of the list of recent calls. */
  #newest: Call | undefined;
  /** The recent calls that are polled. */
  #polled: Call[] = [];
  #maxPolled = MIN_POLLED;
  #isEmptyingDue = false;
  /** The promise that `leaveAfter()` has just given. A method that only passes it on needs no polling. */
  #lastCounted: unknown;

  /** @param isAttributed Whether a hook that starts some of this work waits for it. */
  constructor(isAttributed = true) {
    this.#isAttributed = isAttributed;
  }

  get isIdle(): boolean {
    this.#emptyList();
    for (const entry of this.#entries) if (entry.isAwaited) return false;
    return true;
  }

  /** Counts a piece of work until the result is called. Calling it again does nothing. */
  begin(name: string, abort?: (reason: unknown) => void): () => void {
    return this.add(new Entry(name, abort));
  }

  /** `begin()` for an entry that the caller has made. */
  add(entry: Entry): () => void {
    this.#entries.add(entry);
    this.#attribute(entry);
    return () => this.#end(entry);
  }

  /** Counts `work` until it settles. Once it was aborted, its rejection is never unhandled. */
  track<T>(name: string, work: Work<T>): Promise<T> {
    const controller = new AbortController();
    const end = this.begin(name, (reason) => {
      result.catch(ignore);
      controller.abort(reason);
    });
    const run = async (): Promise<T> =>
      typeof work === 'function' ? work(controller.signal) : work;
    const result = run().finally(end);
    return result;
  }

  /** Counts a call until it is passed to `leave()`, or until nothing references it any more. */
  enter<Subject>(name: string, subject: Subject, polled?: object): Call<Subject> {
    const previous = this.#newest;
    const call = { name, subject, polled, previous, next: undefined, entry: undefined };
    if (previous) previous.next = call;
    this.#newest = call;
    if (this.onBegin || currentOrigin()) this.#attribute(this.#makeEntry(call));
    else if (!this.#isEmptyingDue) this.#emptyListSoon();
    return call;
  }

  leave(call: Call): void {
    // The call may have put back a limit that it saved while its wrapper had raised it.
    restoreStackTraceLimit();
    this.#lastCounted = undefined;
    if (call.entry) this.#end(call.entry);
    else this.#unlink(call);
  }

  /** Leaves a call that has rejected. */
  fail(call: Call, error?: unknown): void {
    // Only a shutdown listens for the end of a call, and before one the error is not looked at.
    if (call.entry?.onEnd) call.entry.hasFailed = !isAbort(error);
    this.leave(call);
  }

  /**
   * Counts what other code has returned until it settles, if that is a promise. The caller must pass
   * the result of this method on in its place.
   *
   * Nothing may be attached to a promise that other code has too: `then()` would start a lazy query,
   * and would mark a rejection as handled. So such a promise is polled, and is given back as it is.
   *
   * @param isFresh Whether it is a promise that nobody else has, as that of an `async` function is.
   * Nobody can then tell it from the one that its `then()` gives, which is many times faster.
   */
  watch<T>(name: string, result: T, subject?: unknown, isFresh = false): T {
    if (isFresh) return this.leaveAfter(this.enter(name, subject), result);
    if (result === this.#lastCounted || !types.isPromise(result)) return result;
    const call = this.enter(name, subject, result);
    if (call === this.#newest && this.#polled.push(call) >= this.#maxPolled) this.#dropSettled();
    return result;
  }

  /** All that has not ended, also what was given up. */
  running(): Entry[] {
    this.#emptyList();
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
    for (const entry of this.awaited()) entry.abort?.(reason);
  }

  giveUp(): void {
    for (const entry of this.awaited()) entry.giveUp();
  }

  takeUnfinished(): string[] {
    const entries = this.running();
    for (const entry of entries) this.#end(entry);
    return entries.map(({ name }) => name);
  }

  /** Leaves a call when its fresh promise settles, and gives the promise to pass on in its place. */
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

  /** The entry of a call that lasts, or none if it is not to be counted. */
  protected entryFor({ name }: Call): Entry | undefined {
    return new Entry(name);
  }

  #attribute(entry: Entry | undefined): void {
    if (entry && this.#isAttributed) (currentOrigin()?.take ?? this.onBegin)?.(entry);
  }

  #end(entry: Entry): void {
    entry.end();
    this.#entries.delete(entry);
  }

  #emptyListSoon(): void {
    this.#isEmptyingDue = true;
    // The timer must not keep an application in memory that nobody has closed.
    const reference = new WeakRef(this);
    backgroundClock.after(RECENT_MS, () => {
      const inFlight = reference.deref();
      if (!inFlight) return;
      inFlight.#isEmptyingDue = false;
      inFlight.#emptyList();
    });
  }

  /** It runs again when there are twice as many, so that each promise is polled twice on average. */
  #dropSettled(): void {
    this.#polled = this.#polled.filter((call) => isPending(call.polled!) || this.#unlink(call));
    this.#maxPolled = Math.max(MIN_POLLED, 2 * this.#polled.length);
  }

  #emptyList(): void {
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
    this.#collected ??= new FinalizationRegistry((dead) => dead.isRunning || this.#end(dead));
    this.#collected.register(polled ?? call, entry);
    return entry;
  }

  /** It does nothing to a call that is not in the list. */
  #unlink(call: Call): void {
    const { previous, next } = call;
    if (previous) previous.next = next;
    if (next) next.previous = previous;
    else if (call === this.#newest) this.#newest = previous;
    call.previous = call.next = undefined;
  }
}
