// Records where each timer is set, and where each listener is added to `process`. Its async hook slows every
// promise down, so it runs only in a process that `check` or the drill has started.
//
// It also recognises a timeout that repeats, as in a loop around `await sleep()`. Each promise and callback
// inherits a `Lineage` from the code that creates it. If a line of code sets a timer, and the lineage holds
// an earlier timer from that line which has fired, both timers belong to one `Series`.
import { createHook, executionAsyncResource } from 'node:async_hooks';
import type { Timer } from '../../calls/held-timers.js';
import { KNOWN_TIMER } from '../../util/clock.js';
import { captureStack, describeFrames, framesOf, type Frame } from './stack-frames.js';

/** The members of Node's timer object that the recorder relies on, as they are in Node 20 to 26. */
interface Timeout extends Timer {
  /** The timer's callback. `clearTimeout()` sets it to null, also on a timer that has fired. */
  _onTimeout: unknown;
  readonly [KNOWN_TIMER]?: boolean;
}

/**
 * For one chain of promises and callbacks: the latest timer that each line of code has set, by file, line and
 * column.
 */
type Lineage = ReadonlyMap<string, RecordedTimer>;

const IN_TIMERS = /^node:(internal\/)?(async_hooks|timers)/;

/** The state shared by timers that one line of code sets again and again, each after the previous has fired. */
interface Series {
  /** Where the first timer of the series was set. */
  readonly stack: NodeJS.CallSite[];
  hasTicked: boolean;
  /** Whether a tick has begun asynchronous work. A tick that fetches something has to. */
  awaits: boolean;
}

export class RecordedTimer {
  readonly ms: number;
  readonly series: Series;
  /** Whether the timer is an interval, has fired again after `refresh()`, or is not the first of its series. */
  repeats: boolean;
  hasFired = false;
  /** Whether a hook or a signal listener has set the timer. Such a timer is left out of the findings. */
  isExempt = false;
  #frames?: Frame[];

  constructor(
    private readonly timer: Timeout,
    private readonly stack: NodeJS.CallSite[],
    previous: RecordedTimer | undefined,
  ) {
    this.ms = timer._idleTimeout;
    this.series = previous?.series ?? { stack, hasTicked: false, awaits: false };
    this.repeats = timer._repeat !== null || previous !== undefined;
  }

  /**
   * Where the timer was set. If a package has set it again by itself, with no application code on the stack,
   * this is where the application started the series.
   */
  get frames(): Frame[] {
    if (this.#frames) return this.#frames;
    const all = [this.stack, this.series.stack].map((stack) => framesOf(stack));
    return (this.#frames = all.find((frames) => frames.some((frame) => !frame.package)) ?? all[0]!);
  }

  get place(): string {
    return describeFrames(this.frames);
  }

  /** Whether the application's own code has set the timer, and not a package. */
  get isOwn(): boolean {
    return !this.frames[0]!.package;
  }

  get hasEnded(): boolean {
    return this.timer._destroyed;
  }

  get hasRef(): boolean {
    return this.timer.hasRef();
  }

  /**
   * Whether the timer may become a finding. One that is `unref()`ed may not, since that call says that the
   * process may end without the timer.
   */
  get matters(): boolean {
    return this.hasRef && !this.isExempt && !this.timer[KNOWN_TIMER];
  }
}

class Recorder {
  /** Tells whether a timer that is being set is to be left out of the findings. */
  isExempt?: () => boolean;
  /** Is called inside `clearTimeout()` and `clearInterval()`. */
  onClear?: (timer: RecordedTimer) => void;
  readonly #timers = new WeakMap<object, RecordedTimer>();
  readonly #unended = new Set<RecordedTimer>();
  readonly #lineages = new WeakMap<object, Lineage>();
  readonly #listeners = new WeakMap<object, NodeJS.CallSite[]>();
  /**
   * The lineage of the code that is running. It is dropped when the current callback ends, so that one
   * request does not pass its lineage on to the next.
   */
  #lineage?: Lineage;
  #pruneAt = 1000;

  constructor() {
    const init = (_id: number, type: string, _trigger: number, resource: object): void => {
      // Node's own timers for sockets are `unref()`ed from the start, so `hasRef()` leaves them out.
      if (type === 'Timeout' && (resource as Timeout).hasRef()) {
        this.#add(resource as Timeout, executionAsyncResource(), captureStack(init));
      }
      // A promise that is made inside a timer's callback shows that the tick awaits something. The type is
      // tested first: on Bun, asking for the current resource calls `nextTick()`, and so must not be done for a
      // tick.
      const ticking = type === 'PROMISE' && this.#timers.get(executionAsyncResource());
      if (ticking) ticking.series.awaits = true;
      if (this.#lineage) this.#lineages.set(resource, this.#lineage);
    };
    const outer: (Lineage | undefined)[] = [];
    const before = (): void => {
      const current = executionAsyncResource();
      outer.push(this.#lineage);
      this.#lineage = this.#lineages.get(current);
      const ticking = this.#timers.get(current);
      if (!ticking) return;
      // `refresh()` makes a timer fire again.
      ticking.repeats ||= ticking.hasFired;
      ticking.hasFired = ticking.series.hasTicked = true;
    };
    const after = (): void => void (this.#lineage = outer.pop());
    createHook({ init, before, after }).enable();

    const onNewListener = (_event: unknown, listener: object): void => {
      if (!this.#listeners.has(listener))
        this.#listeners.set(listener, captureStack(onNewListener));
    };
    process.on('newListener', onNewListener);
  }

  /** The timers that keep the process alive, other than Node's. */
  get pending(): RecordedTimer[] {
    return [...this.#unended].filter((timer) => !timer.hasEnded && timer.hasRef);
  }

  /** Where a listener of the process was added. Empty if that was before the recording began. */
  originOf(listener: object): Frame[] {
    return framesOf(this.#listeners.get(listener) ?? []);
  }

  #add(timeout: Timeout, current: object, fullStack: NodeJS.CallSite[]): void {
    const refreshed = this.#timers.get(timeout);
    if (refreshed) return void this.#unended.add(refreshed);
    const stack = fullStack.filter((site) => !IN_TIMERS.test(site.getFileName()!));
    const [top] = stack;
    if (!top || top.getFileName()!.startsWith('node:')) return;

    const line = `${top.getFileName()}:${top.getLineNumber()}:${top.getColumnNumber()}`;
    const lineage = this.#lineage;
    const previous = lineage?.get(line)?.hasFired ? lineage.get(line) : undefined;
    const timer = new RecordedTimer(timeout, stack, previous);
    timer.isExempt = this.isExempt?.() ?? false;
    // The timer is set again from a promise's callback, so the series has awaited something since it fired.
    if (previous && current instanceof Promise) timer.series.awaits = true;
    // The code after `await sleep()` runs in a promise that is made just after this timer, and so inherits
    // the new lineage.
    this.#lineage = new Map(lineage).set(line, timer);
    this.#timers.set(timeout, timer);
    this.#unended.add(timer);
    this.#followClear(timeout, timer);
    if (this.#unended.size >= this.#pruneAt) this.#prune();
  }

  /** Calls `onClear` when the timer is cleared, which shows as `_onTimeout` being set to null. */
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

/** Recording begins when this file is loaded. */
export const recorder = new Recorder();
