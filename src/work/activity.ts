import { nextTurn } from '../engine/clock.js';

/** Work in progress that a shutdown can wait for. */
export interface Activity {
  readonly isIdle: boolean;
  onIdle(): Promise<void>;
}

/** Lets any number of callers wait for the next occurrence of something, at no cost if none does. */
export class Waiters {
  #promise?: Promise<void>;
  #resolve?: () => void;

  wait(): Promise<void> {
    return (this.#promise ??= new Promise((resolve) => (this.#resolve = resolve)));
  }

  wake(): void {
    if (!this.#resolve) return;
    this.#resolve();
    this.#promise = this.#resolve = undefined;
  }
}

/**
 * Resolves when all are idle at once, and still are a turn later: work often starts its successor
 * from a promise callback, just after it has ended.
 */
export async function idleTogether(activities: () => Iterable<Activity>): Promise<void> {
  let busy = [...activities()];
  do {
    await Promise.all(busy.map((activity) => activity.onIdle()));
    await nextTurn();
    busy = [...activities()].filter((activity) => !activity.isIdle);
  } while (busy.length > 0);
}

export function ignore(): void {}

/** Calls back when `signal` fires, or now if it has. */
export function onAbort(signal: AbortSignal, callback: (reason: unknown) => void): void {
  if (signal.aborted) callback(signal.reason);
  else signal.addEventListener('abort', () => callback(signal.reason), { once: true });
}
