import { backgroundClock, repeat, sleep, systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { collectIfDue, noteCollected, watchCollection } from './garbage.js';
import { isPending } from './promise-state.js';

const POLL_MS = 2;

/** One piece of work, as a shutdown sees it. */
export class Entry {
  /** For work of other code: an object that stays reachable for as long as the work can still end. */
  weakRef?: WeakRef<object>;
  /** Whether no callback reports its end. `weakRef` then holds a promise, whose state is read. */
  isPolled = false;
  /** When it began; for work of other code, up to a tenth of a second later. */
  readonly since = systemClock.now();
  /** Whether it is a call or an outbound request that no source of work accounts for. */
  readonly isUndeclared: boolean = false;
  isGivenUp = false;
  /** Whether it counts as ended because the garbage collector has taken all that could end it. */
  canNeverEnd = false;
  /** Whether it has rejected. An `AbortError` is how work stops on request, and does not count. */
  hasFailed = false;
  onEnd?: () => void;
  #hasEnded = false;
  #released?: Waiters;

  constructor(
    readonly name: string,
    readonly abort?: (reason: unknown) => void,
  ) {}

  /** Reading this is also how work that is polled, or was collected, is found to have ended. */
  get isRunning(): boolean {
    if (this.weakRef && !this.#hasEnded) {
      const target = this.weakRef.deref();
      // A promise that is polled may have settled before an ordinary collection took it.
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

  giveUp(): void {
    this.isGivenUp = true;
    this.#released?.wake();
  }

  /** Resolves when it has ended or is given up. Call it only while it is awaited. */
  released(): Promise<void> {
    return (this.#released ??= new Waiters()).wait();
  }
}

/** Resolves when none of these is awaited any more. */
export async function allEnded(entries: readonly Entry[]): Promise<void> {
  const since = systemClock.now();
  const unwatch = watchCollection(() => entries.forEach((entry) => entry.isRunning));
  let current: Entry | undefined;
  let stopPolling: (() => void) | undefined;
  const poll = (): unknown => {
    if (current?.weakRef) collectIfDue(systemClock.now() - since);
    // If it has ended, this getter resolves `released()`.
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

/** Resolves once `holds()` no longer does. For the state of a package that has no event for it. */
export async function waitWhile(holds: () => boolean): Promise<void> {
  while (holds()) await sleep(POLL_MS, backgroundClock);
}
