import { ShuttingDownError } from '../core/errors.js';
import { InFlight } from '../tracking/in-flight.js';
import { callback } from '../util/option-checks.js';
import { ignore, onAbort } from '../util/waiters.js';

/** One value of a `Swappable`, with the calls of `use()` that are using it. */
interface Lease<T> {
  readonly value: T;
  readonly users: InFlight;
  /** Set while the value waits for its last user, or is being disposed of. */
  retirement?: Promise<void>;
  isDisposing?: boolean;
}

/**
 * Holds a value, such as a pool, that can be replaced while it is in use. Each value is disposed of
 * once, after its last user. As a provider it closes by itself, after everything that injects it.
 *
 * @example
 * const pool = new Swappable(new Pool(settings), (old) => old.end());
 * await pool.use((current) => current.query('SELECT 1'));
 * await pool.swap(new Pool(newSettings));
 */
export class Swappable<T> {
  readonly #dispose: (value: T) => unknown;
  readonly #retiring = new Map<T, Lease<T>>();
  #current: Lease<T>;
  #closing?: Promise<void>;

  /** @param dispose Closes a value that is no longer used. */
  constructor(initial: T, dispose: (value: T) => unknown) {
    this.#dispose = callback<typeof dispose>()(dispose, 'Swappable: dispose');
    this.#current = { value: initial, users: new InFlight() };
  }

  /** Calls `fn` with the current value, which stays open until the result settles. */
  async use<R>(fn: (value: T) => R | PromiseLike<R>): Promise<R> {
    if (this.#closing) throw new ShuttingDownError('Swappable is closed.');
    const { value, users } = this.#current;
    const end = users.begin('use');
    try {
      return await fn(value);
    } finally {
      end();
    }
  }

  /**
   * Replaces the value: new users get `next` at once. Settles when the old value has been disposed of, so
   * never await it inside `use()`. After `close()`, it disposes of `next` and rejects with
   * `ShuttingDownError`.
   */
  async swap(next: T): Promise<void> {
    const old = this.#current;
    const known = next === old.value ? old : this.#retiring.get(next);
    if (this.#closing) {
      if (!known) await this.#retire({ value: next, users: new InFlight() });
      throw new ShuttingDownError('Swappable is closed, and has disposed of the new value.');
    }
    if (known?.isDisposing) throw new Error('Swappable: that value is already being disposed of.');
    if (known === old) return;
    this.#current = known ?? { value: next, users: new InFlight() };
    await this.#retire(old);
  }

  /**
   * Refuses new users, and settles when every value has been disposed of. When `signal` fires, it
   * no longer waits for users that are still running.
   */
  close(signal?: AbortSignal): Promise<void> {
    this.#closing ??= this.#retireAll();
    if (signal) {
      onAbort(signal, () =>
        [this.#current, ...this.#retiring.values()].forEach(({ users }) => users.giveUp()),
      );
    }
    return this.#closing;
  }

  async #retireAll(): Promise<void> {
    // Yield once, so that `close()` has set `#closing` before the code below runs.
    await Promise.resolve();
    this.#retire(this.#current).catch(ignore);
    const errors: unknown[] = [];
    for (const { retirement } of [...this.#retiring.values()]) {
      await retirement?.catch((error: unknown) => errors.push(error));
    }
    // A `swap()` that was called after `close()` may still be disposing of the value that it was given.
    await Promise.allSettled(Array.from(this.#retiring.values(), (lease) => lease.retirement));
    if (errors.length > 1) throw new AggregateError(errors, 'Swappable: several disposals failed.');
    if (errors.length > 0) throw errors[0];
  }

  #retire(lease: Lease<T>): Promise<void> {
    this.#retiring.set(lease.value, lease);
    return (lease.retirement ??= this.#disposeWhenUnused(lease));
  }

  async #disposeWhenUnused(lease: Lease<T>): Promise<void> {
    try {
      do await lease.users.onIdle();
      while (!lease.users.isIdle);
      const wasSwappedBackIn = lease === this.#current && !this.#closing;
      if (wasSwappedBackIn) return void (lease.retirement = undefined);
      lease.isDisposing = true;
      await this.#dispose(lease.value);
    } finally {
      this.#retiring.delete(lease.value);
    }
  }
}
