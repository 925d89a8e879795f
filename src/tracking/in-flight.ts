import { types } from 'node:util';
import { backgroundClock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import type { Drainable } from './activity.js';
import { allEnded, Entry } from './entry.js';
import { currentOrigin } from './origin.js';
import { isPending } from './promise-state.js';

/** A promise, or a function that is given a signal for when its time is up. */
export type Work<T> = PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>);

/** How long a call stays in the list of recent calls, which holds it strongly. */
const RECENT_MS = 100;
/** A settled promise holds its value, so that list takes only this many before it looks for those. */
const MIN_WATCHED = 4;

/** Work that nobody declared. Most of it is brief, and never costs more than this record. */
export interface Call<Subject = unknown> {
  readonly name: string;
  /** What the call is about, such as a request. */
  readonly subject: Subject;
  /** Set if it is watched. */
  readonly promise: object | undefined;
  previous: Call | undefined;
  next: Call | undefined;
  entry: Entry | undefined;
}

/**
 * Named pieces of work that have begun and not ended.
 *
 * Declared work (`begin()`, `track()`) counts until it ends. Other work (`enter()`, `watch()`) also
 * stops counting when it can never end: it starts in a linked list, which is cheap, and if it lasts
 * it becomes an entry that holds it weakly, so that the garbage collector can take it.
 */
export class InFlight implements Drainable {
  /** While it is set, it is given each piece of work as it begins, unless a hook has started that. */
  onBegin: ((entry: Entry) => void) | undefined;
  readonly #entries = new Set<Entry>();
  readonly #isAttributed: boolean;
  #collected?: FinalizationRegistry<Entry>;
  /** The end of the list of recent calls. */
  #newest: Call | undefined;
  /** The recent calls that are watched. */
  #watched: Call[] = [];
  #maxWatched = MIN_WATCHED;
  #isEmptyingDue = false;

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
    const entry = new Entry(name, abort);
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

  /** Counts a call until `leave()`, or until nothing holds the result any more. */
  enter<Subject>(name: string, subject: Subject, promise?: object): Call<Subject> {
    const previous = this.#newest;
    const call = { name, subject, promise, previous, next: undefined, entry: undefined };
    if (previous) previous.next = call;
    this.#newest = call;
    if (this.onBegin || currentOrigin()) this.#attribute(this.#makeEntry(call));
    else if (!this.#isEmptyingDue) this.#emptyListSoon();
    return call;
  }

  leave(call: Call): void {
    if (call.entry) this.#end(call.entry);
    else this.#unlink(call);
  }

  /**
   * Leaves a call when the promise of its `async` function settles, and gives one to return in its
   * place. That promise is new, so nobody can tell ours from it, and a rejection that nobody handles
   * stays unhandled. An `async` wrapper would add a frame of its own to every stack trace.
   */
  leaveAfter<T>(call: Call, promise: Promise<T>): Promise<T> {
    return promise.then(
      (value) => (this.leave(call), value),
      (error: unknown) => {
        this.fail(call, error);
        throw error;
      },
    );
  }

  /**
   * Counts what other code has returned, if that is a promise, and gives it back. It attaches
   * nothing to it: a lazy query is not started, and a rejection stays handled or unhandled as it was.
   */
  watch<T>(name: string, result: T, subject?: unknown): T {
    if (!types.isPromise(result)) return result;
    const call = this.enter(name, subject, result);
    if (call === this.#newest && this.#watched.push(call) >= this.#maxWatched) this.#dropSettled();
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

  unfinished(): string[] {
    return this.running().map(({ name }) => name);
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

  /** For an application that starts again. */
  forget(): void {
    for (const entry of this.running()) this.#end(entry);
  }

  /** Leaves a call that has rejected. */
  protected fail(call: Call, _error: unknown): void {
    this.leave(call);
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

  /** The next look comes when there are twice as many, so each promise gets two on average. */
  #dropSettled(): void {
    this.#watched = this.#watched.filter((call) => isPending(call.promise!) || this.#unlink(call));
    this.#maxWatched = Math.max(MIN_WATCHED, 2 * this.#watched.length);
  }

  #emptyList(): void {
    this.#watched = [];
    this.#maxWatched = MIN_WATCHED;
    const calls: Call[] = [];
    for (let call = this.#newest; call; call = call.previous) calls.push(call);
    for (const call of calls.reverse()) this.#makeEntry(call);
  }

  #makeEntry(call: Call): Entry | undefined {
    const { promise } = call;
    this.#unlink(call);
    const entry = promise && !isPending(promise) ? undefined : this.entryFor(call);
    if (!entry) return undefined;
    entry.lifeline = new WeakRef(promise ?? call);
    entry.isPolled = promise !== undefined;
    this.#entries.add((call.entry = entry));
    this.#collected ??= new FinalizationRegistry((dead) => dead.isRunning || this.#end(dead));
    this.#collected.register(promise ?? call, entry);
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
