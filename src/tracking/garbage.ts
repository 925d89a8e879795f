// Work that can never end is unreachable, so the garbage collector is what finds it. But a collection
// stops the process and takes what the application holds weakly, so a shutdown forces one at most.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { systemClock } from '../util/clock.js';

/** About how much heap a full collection gets through in a millisecond. */
const BYTES_PER_MS = 300_000;

/** One shutdown's part in a forced collection. */
export interface Collector {
  /** Whether it wants one, now that a wait has lasted this long. */
  isDue(waitedMs: number): boolean;
  /** Reads `isRunning` of all its work, which is how an entry finds out that it was collected. */
  look(): void;
  onDropped(work: { readonly name: string }): void;
}

const collectors = new Set<Collector>();
/** The same for the work of each running wait. No shutdown knows some of it, such as a client's `ack`. */
const waits = new Set<() => void>();
/** The collector whose `look()` is running, just after the collection. */
let looking: Collector | undefined;

/** Lets a long wait force one collection. The result withdraws that. */
export function allowCollection(collector: Collector): () => void {
  collectors.add(collector);
  return () => void collectors.delete(collector);
}

/** Has a forced collection call `look` too, until the result is called. */
export function watchCollection(look: () => void): () => void {
  waits.add(look);
  return () => void waits.delete(look);
}

/** Forces the collection, if every shutdown wants one now that a wait for weakly held work has lasted this long. */
export function collectIfDue(waitedMs: number): void {
  const all = [...collectors];
  if (all.length === 0 || !all.every((collector) => collector.isDue(waitedMs))) return;
  if (waitedMs < (2 * getHeapStatistics().used_heap_size) / BYTES_PER_MS) return;
  collectors.clear();
  const look = (collector: Collector): void => {
    collector.look();
    for (const lookAtWait of waits) lookAtWait();
  };
  // The first look ends all entries whose work has settled, so those that the second finds gone were
  // dropped: no I/O comes between the two. They need a callback each, since `deref()` keeps its
  // target alive until the running callback ends.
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
