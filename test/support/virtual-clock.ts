import { setImmediate } from 'node:timers/promises';

/** A clock that jumps to the next timer whenever nothing else can happen. */
export class VirtualClock {
  time = 0;
  timers = new Set<{ at: number; callback: () => void }>();

  now = () => this.time;

  after = (ms: number, callback: () => void) => {
    const timer = { at: this.time + Math.max(ms, 0), callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  };

  sleep = (ms: number) => new Promise<void>((resolve) => this.after(ms, resolve));

  async run<T>(work: Promise<T>): Promise<T> {
    const state = { settled: false };
    const settle = () => (state.settled = true);
    work.then(settle, settle);
    for (await setImmediate(); !state.settled; await setImmediate()) {
      if (this.timers.size === 0) throw new Error('It hangs: no timer is left.');
      const next = [...this.timers].reduce((a, b) => (b.at < a.at ? b : a));
      this.timers.delete(next);
      // A test moves the time on by itself where code blocks the event loop.
      this.time = Math.max(this.time, next.at);
      next.callback();
    }
    return work;
  }
}
