// Records where each timer is set and each listener of the process is added. It slows every promise
// down, so it runs only in a process that `check` or the drill has started.
import { createHook, executionAsyncResource } from 'node:async_hooks';
import { KNOWN_TIMER } from '../util/clock.js';
import { captureStack, framesOf, type Frame } from './stack-frames.js';

/** Of Node 20 to 24. */
interface Timeout {
  hasRef(): boolean;
  readonly _idleTimeout: number;
  /** Set for an interval. */
  readonly _repeat: number | null;
  /** Whether it was cleared, or has fired for the last time. */
  readonly _destroyed: boolean;
  /** `clearTimeout()` sets it to null, also on a timer that has fired. */
  _onTimeout: unknown;
  readonly [KNOWN_TIMER]?: boolean;
}

/** The latest timer that one chain of promises and callbacks has set from each line of code. */
type Lineage = ReadonlyMap<string, RecordedTimer>;

const IN_TIMERS = /^node:(internal\/)?(async_hooks|timers)/;

export class RecordedTimer {
  readonly ms: number;
  /** Whether it is an interval, or follows a timer that the same code has set before. */
  repeats: boolean;
  /** Whether a tick has begun asynchronous work, as one that fetches something must. */
  awaits = false;
  hasFired = false;
  /** Whether it, or an earlier timer of its series, has fired. Until then `awaits` tells nothing. */
  isTried = false;

  #frames?: Frame[];

  /** @param stacks Where it was set and, if it repeats, where the first timer of its series was. */
  constructor(
    private readonly timer: Timeout,
    readonly stacks: readonly NodeJS.CallSite[][],
    private readonly ownFolder?: string,
  ) {
    this.ms = timer._idleTimeout;
    this.repeats = timer._repeat !== null;
  }

  /** Where it was set. If a package has set it again by itself, where the application has started that. */
  get frames(): Frame[] {
    if (this.#frames) return this.#frames;
    const all = this.stacks.map((stack) => framesOf(stack, this.ownFolder));
    return (this.#frames = all.find((frames) => frames.some((frame) => !frame.package)) ?? all[0]!);
  }

  get hasEnded(): boolean {
    return this.timer._destroyed;
  }

  /** Whoever calls `unref()` says that the process may end without this timer. */
  get matters(): boolean {
    return this.timer.hasRef() && !this.timer[KNOWN_TIMER];
  }
}

class Recorder {
  /** Tells whether a timer that is being set is to be left out. */
  isExempt?: () => boolean;
  /** Is called inside `clearTimeout()` and `clearInterval()`. */
  onClear?: (timer: RecordedTimer) => void;
  readonly #timers = new WeakMap<object, RecordedTimer>();
  readonly #unended = new Set<RecordedTimer>();
  readonly #lineages = new WeakMap<object, Lineage>();
  readonly #listeners = new WeakMap<object, NodeJS.CallSite[]>();
  #pruneAt = 1000;

  /** @param ownFolder Where this library's files are. */
  constructor(private readonly ownFolder?: string) {
    const init = (_id: number, type: string, _trigger: number, resource: object): void => {
      const current = executionAsyncResource();
      // Node's timers for sockets are `unref()`ed from the start.
      if (type === 'Timeout' && (resource as Timeout).hasRef() && !this.isExempt?.()) {
        this.#add(resource as Timeout, current, captureStack(init));
      }
      const ticking = type === 'PROMISE' && this.#timers.get(current);
      if (ticking) ticking.awaits = true;
      const lineage = this.#lineages.get(current);
      if (lineage) this.#lineages.set(resource, lineage);
    };
    const before = (): void => {
      const ticking = this.#timers.get(executionAsyncResource());
      if (!ticking) return;
      // `refresh()` makes a timer fire again.
      ticking.repeats ||= ticking.hasFired;
      ticking.hasFired = ticking.isTried = true;
    };
    createHook({ init, before }).enable();

    const onNewListener = (_event: unknown, listener: object): void => {
      if (!this.#listeners.has(listener))
        this.#listeners.set(listener, captureStack(onNewListener));
    };
    process.on('newListener', onNewListener);
  }

  /** The timers that keep the process alive, other than Node's and ours. */
  get pending(): RecordedTimer[] {
    return [...this.#unended].filter((timer) => !timer.hasEnded && timer.matters);
  }

  /** Where a listener of the process was added. Empty if that was before the recording began. */
  originOf(listener: object): Frame[] {
    return framesOf(this.#listeners.get(listener) ?? [], this.ownFolder);
  }

  #add(timeout: Timeout, current: object, fullStack: NodeJS.CallSite[]): void {
    const refreshed = this.#timers.get(timeout);
    if (refreshed) return void this.#unended.add(refreshed);
    const stack = fullStack.filter((site) => !IN_TIMERS.test(site.getFileName()!));
    const [top] = stack;
    if (!top || top.getFileName()!.startsWith('node:')) return;

    const line = `${top.getFileName()}:${top.getLineNumber()}:${top.getColumnNumber()}`;
    const lineage = this.#lineages.get(current);
    const previous = lineage?.get(line)?.hasFired ? lineage.get(line) : undefined;
    const timer = new RecordedTimer(
      timeout,
      [stack, ...(previous?.stacks.slice(-1) ?? [])],
      this.ownFolder,
    );
    if (previous) {
      timer.repeats = true;
      timer.isTried = true;
      timer.awaits = previous.awaits || current instanceof Promise;
    }
    // `await sleep()` goes on in a promise that is made just after this timer, and so inherits this.
    this.#lineages.set(current, new Map(lineage).set(line, timer));
    this.#timers.set(timeout, timer);
    this.#unended.add(timer);
    this.#followClear(timeout, timer);
    if (this.#unended.size >= this.#pruneAt) this.#prune();
  }

  #followClear(timeout: Timeout, timer: RecordedTimer): void {
    let callback = timeout._onTimeout;
    Object.defineProperty(timeout, '_onTimeout', {
      get: () => callback,
      set: (value: unknown) => {
        callback = value;
        if (value === null) this.onClear?.(timer);
      },
    });
  }

  #prune(): void {
    for (const timer of this.#unended) if (timer.hasEnded) this.#unended.delete(timer);
    this.#pruneAt = 1000 + 2 * this.#unended.size;
  }
}

export type { Recorder };

const SHARED = Symbol.for('nestjs-predestroy.recorder');

/** The one recorder of the process. The first call starts it. */
export function recorder(ownFolder?: string): Recorder {
  return ((globalThis as { [SHARED]?: Recorder })[SHARED] ??= new Recorder(ownFolder));
}
