import { repeat, systemClock } from '../util/clock.js';
import { Waiters } from '../util/waiters.js';
import { beginWait, noteCollected } from './garbage.js';
import { isPending } from './promise-state.js';

const POLL_MS = 2;

/** One piece of work, as a shutdown sees it. */
export class Entry {
  /** For work of other code: an object that stays reachable for as long as the work can still end. */
  weakRef?: WeakRef<object>;
  /** Whether no callback reports its end. `weakRef` then holds a promise, whose state is read. */
  isPolled = false;
  /** When it began; for work that nobody declared, up to a tenth of a second later. */
  readonly since = systemClock.now();
  isGivenUp = false;
  /** Whether it counts as ended because the garbage collector has taken all that could end it. */
  canNeverEnd = false;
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

/** An entry that runs for as long as `holds()` says. */
class Condition extends Entry {
  override isPolled = true;

  constructor(
    name: string,
    private readonly holds: () => boolean,
  ) {
    super(name);
  }

  override get isRunning(): boolean {
    if (!this.holds()) this.end();
    return super.isRunning;
  }
}

/** Resolves when none of these is awaited any more, or when `signal` has fired. */
export async function allEnded(entries: readonly Entry[], signal?: AbortSignal): Promise<void> {
  const wait = beginWait(() => entries.forEach((entry) => entry.isRunning));
  let current: Entry | undefined;
  let stopPolling: (() => void) | undefined;
  const poll = (): unknown => {
    if (current?.weakRef) wait.poll();
    // If it has ended, this getter resolves `released()`.
    return current?.isRunning;
  };
  const progress = new Waiters();
  const wake = (): void => progress.wake();
  signal?.addEventListener('abort', wake);
  for (current of entries) {
    if (signal?.aborted || !current.isAwaited) continue;
    if (current.weakRef || current.isPolled) stopPolling ??= repeat(POLL_MS, poll);
    void current.released().then(wake);
    await progress.wait();
  }
  stopPolling?.();
  wait.end();
  signal?.removeEventListener('abort', wake);
}

/** Resolves once `holds()` no longer does. For the state of a package that has no event for it. */
export function waitWhile(holds: () => boolean): Promise<void> {
  return allEnded([new Condition('', holds)]);
}
