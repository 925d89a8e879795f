import { ignore, Waiters, type Activity } from './activity.js';

/** A promise, or a function that is given a signal for when its time is up. */
export type Work<T> = PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>);

interface Entry {
  readonly name: string;
  readonly abort?: (reason: unknown) => void;
  ended?: Waiters;
}

/** Named pieces of work that have begun and not ended. */
export class InFlight implements Activity {
  readonly #entries = new Set<Entry>();
  readonly #idle = new Waiters();

  get size(): number {
    return this.#entries.size;
  }

  get isIdle(): boolean {
    return this.#entries.size === 0;
  }

  /** Counts a piece of work until the result is called. Calling it again does nothing. */
  begin(name: string, abort?: (reason: unknown) => void): () => void {
    const entry: Entry = { name, abort };
    this.#entries.add(entry);
    return () => {
      entry.ended?.wake();
      if (this.#entries.delete(entry) && this.isIdle) this.#idle.wake();
    };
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

  /** Tells all that is in flight that its time is up. It still counts while it unwinds. */
  abort(reason: unknown): void {
    for (const entry of this.#entries) entry.abort?.(reason);
  }

  /** Stops counting all that is in flight, so that nothing waits for it a second time. */
  forget(): void {
    this.#entries.clear();
    this.#idle.wake();
  }

  onIdle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : this.#idle.wait();
  }

  /** Resolves when what is in flight now has ended, whatever begins meanwhile. */
  async onCurrentEnded(): Promise<void> {
    await Promise.all(Array.from(this.#entries, (entry) => (entry.ended ??= new Waiters()).wait()));
  }

  names(): string[] {
    return Array.from(this.#entries, ({ name }) => name);
  }
}
