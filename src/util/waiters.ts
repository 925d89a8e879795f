/** Lets any number of callers wait for the next `wake()`. It costs nothing while nobody waits. */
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

export function ignore(): void {}

/** Calls back when `signal` fires, or at once if it has already fired. */
export function onAbort(signal: AbortSignal, callback: (reason: unknown) => void): void {
  if (signal.aborted) callback(signal.reason);
  else signal.addEventListener('abort', () => callback(signal.reason), { once: true });
}

/** Whether `error` is one of those with which a BullMQ job says that it is to run again later. */
export function isPostponement(error: unknown): boolean {
  return /^(Delayed|Waiting|WaitingChildren|RateLimit)Error$/.test((error as Error)?.name);
}

/** Whether `error` is an `AbortError`, with which Node's own functions fail when their signal fires. */
export function isAbort(error: unknown): boolean {
  return (error as Error | undefined)?.name === 'AbortError';
}
