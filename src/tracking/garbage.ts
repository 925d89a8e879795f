// Work that can never end is unreachable, so the garbage collector is what finds it. But a collection
// stops the process and takes what the application holds weakly, so a shutdown forces one at most.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { systemClock } from '../util/clock.js';

/** About how much heap a full collection gets through in a millisecond. */
const BYTES_PER_MS = 300_000;

/** One shutdown's terms for a collection. */
export interface Collector {
  isDue(waitedMs: number): boolean;
  /** Looks at all of its work, each piece of which finds out that way whether it has ended. */
  look(): void;
  onDropped(work: { readonly name: string }): void;
}

const collectors = new Set<Collector>();
/** What each running wait is for. Some of that, such as a client's `ack`, no shutdown knows of. */
const waits = new Set<() => void>();
/** Set while it looks at its work just after the collection. */
let looking: Collector | undefined;

/** Lets a long wait force one collection. The result withdraws that. */
export function allowCollection(collector: Collector): () => void {
  collectors.add(collector);
  return () => void collectors.delete(collector);
}

/** Begins a wait. Its `poll()` is for when it is at work that is held weakly. */
export function beginWait(look: () => void): { poll(): void; end(): void } {
  const since = systemClock.now();
  waits.add(look);
  return {
    poll: () => collectIfDue(systemClock.now() - since),
    end: () => void waits.delete(look),
  };
}

function collectIfDue(waitedMs: number): void {
  const all = [...collectors];
  if (all.length === 0 || !all.every((collector) => collector.isDue(waitedMs))) return;
  if (waitedMs < (2 * getHeapStatistics().used_heap_size) / BYTES_PER_MS) return;
  collectors.clear();
  // What a `WeakRef` has given out is kept until that callback ends. No I/O comes between these two,
  // so what was running in the first and is gone in the second has not ended by itself.
  const look = (collector: Collector): void => {
    collector.look();
    for (const lookAtWait of waits) lookAtWait();
  };
  systemClock.after(0, () => all.forEach(look));
  systemClock.after(0, () => {
    collect();
    for (looking of all) look(looking);
    looking = undefined;
  });
}

/** For work that finds itself collected. Tells whether the forced collection has dropped it. */
export function noteCollected(work: { readonly name: string }): boolean {
  looking?.onDropped(work);
  return looking !== undefined;
}

function collect(): void {
  if (globalThis.gc) return globalThis.gc();
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc') as () => void;
  setFlagsFromString('--no-expose-gc');
  gc();
}
