// Tells on whose behalf the running code runs: which hook or worker has led to it, and which piece of work.
import { AsyncLocalStorage } from 'node:async_hooks';

/** What this file needs to know of an `Entry`. */
export interface ScopedWork {
  readonly name: string;
  readonly origin?: Origin | undefined;
  readonly lineage?: object;
  readonly isRunning: boolean;
  readonly isAwaited: boolean;
  abort(reason: unknown): void;
  giveUp(): void;
}

/** What has led to the running code, through any number of awaits and callbacks. */
export interface Scope {
  readonly origin?: Origin | undefined;
  /** The nearest piece of work. It is known only for work that has begun during a shutdown. */
  work?: ScopedWork | undefined;
}

// An AsyncLocalStorage slows every promise down on Node 20 and 22, so this storage is enabled only while it has
// a user. It is never replaced by a new instance, because Node 24 copies the stores of all earlier instances
// into each new context.
const storage = new AsyncLocalStorage<Scope>();
let users = 0;

/** Keeps scopes working until the returned function is called. */
export function useScopes(): () => void {
  users++;
  return () => void (--users === 0 && storage.disable());
}

export function currentScope(): Scope | undefined {
  return users > 0 ? storage.getStore() : undefined;
}

export function runIn<T>(scope: Scope, action: () => T): T {
  return storage.run(scope, action);
}

/** Calls `action` in a new scope, in which whatever begins has been caused by `work`. */
export function runAs<T>(work: ScopedWork | undefined, action: () => T): T {
  return work && users > 0 ? runIn({ origin: work.origin, work }, action) : action();
}

export function currentOrigin(): Origin | undefined {
  const origin = currentScope()?.origin;
  return origin?.isOpen ? origin : undefined;
}

/**
 * An origin stands for a hook, or for a worker that runs beyond Drain. The shutdown awaits those as a whole, so
 * the origin holds back the work that they start. What is still running when they return goes into the ledger.
 */
export class Origin {
  /** Until `release()`: each piece of work, with the function that enters it in the ledger. */
  #held?: Map<ScopedWork, () => void> = new Map();
  #hasLeftWork = false;
  #stopUsingScopes?: () => void;

  constructor(readonly kind: 'hook' | 'worker') {}

  /** Whether work that begins in this origin's scope is attributed to it. */
  get isOpen(): boolean {
    return this.#stopUsingScopes !== undefined;
  }

  /** The work that is held back and still awaited. It is unset once the hook or worker has returned. */
  get awaited(): ScopedWork[] | undefined {
    return this.#held && [...this.#held.keys()].filter((entry) => entry.isAwaited);
  }

  run<T>(action: () => T): T {
    this.#stopUsingScopes ??= useScopes();
    return runIn({ origin: this }, action);
  }

  /** Calls `enter` once the hook or worker has returned, unless the work has ended by then. */
  hold(entry: ScopedWork, enter: () => void): void {
    if (this.#held) return void this.#held.set(entry, enter);
    this.#hasLeftWork = true;
    enter();
  }

  /** Notes that the hook or worker has returned. `isWork` may leave some of its entries out of the ledger. */
  release(isWork: (entry: ScopedWork) => boolean = () => true): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const [entry, enter] of held)
      if (entry.isRunning && isWork(entry)) this.hold(entry, enter);
  }

  /**
   * Stops attributing work to the origin. If it has left work running, whatever that work begins is the
   * origin's too, so it then stays open until `shutdownEnded`.
   */
  close(shutdownEnded?: Promise<void>): void {
    if (shutdownEnded && this.#hasLeftWork) return void shutdownEnded.then(() => this.close());
    this.#stopUsingScopes?.();
    this.#stopUsingScopes = undefined;
  }
}
