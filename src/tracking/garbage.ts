// Finds work that can never end, such as a call that awaits a promise which nothing can settle. Such work is
// unreachable, so a garbage collection takes it. But a collection pauses the process, and also takes what the
// application holds weakly, so a shutdown forces at most one.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { systemClock } from '../util/clock.js';

/** What this file needs to know of an `Entry`. */
interface Collected {
  readonly name: string;
  readonly facts: { readonly isUndeclared?: boolean };
}

/** About how much heap a full collection gets through in a millisecond. */
const BYTES_PER_MS = 300_000;

/** How one shutdown takes part in a forced collection. */
export interface Collector {
  /** Whether the shutdown wants a collection, now that a wait has lasted this long. */
  isDue(waitedMs: number): boolean;
  /**
   * Reads `isRunning` of all the shutdown's entries, which is how an entry finds out that its work was
   * collected.
   */
  refreshEntries(): void;
  /** Is called for each piece of unfinished work that the forced collection has taken. */
  onDropped(work: Collected): void;
}

const collectors = new Set<Collector>();
/**
 * For each running wait, a function like `Collector.refreshEntries()` for the entries that it awaits. Some of those
 * entries are known to no shutdown, such as that of a client's `ack`.
 */
const waits = new Set<() => void>();
/** The collector whose `refreshEntries()` is running, just after the collection. */
let refreshing: Collector | undefined;

/** Lets a long wait force one collection, until the returned function is called. */
export function allowCollection(collector: Collector): () => void {
  collectors.add(collector);
  return () => void collectors.delete(collector);
}

/** Makes a forced collection call `refresh` too, until the returned function is called. */
export function watchCollection(refresh: () => void): () => void {
  waits.add(refresh);
  return () => void waits.delete(refresh);
}

/**
 * Forces a collection if every shutdown wants one, and the wait has lasted at least twice as long as the
 * collection is expected to take.
 *
 * @param waitedMs How long the caller has been waiting for weakly held work.
 */
export function collectIfDue(waitedMs: number): void {
  const all = [...collectors];
  if (all.length === 0 || !all.every((collector) => collector.isDue(waitedMs))) return;
  if (waitedMs < (2 * getHeapStatistics().used_heap_size) / BYTES_PER_MS) return;
  collectors.clear();
  const refresh = (collector: Collector): void => {
    collector.refreshEntries();
    for (const refreshWait of waits) refreshWait();
  };
  // The first refresh ends all entries whose work has settled. No I/O comes between the two refreshes, so any work
  // that the second refresh finds gone was dropped unfinished. Each refresh needs a callback of its own, because
  // `deref()` keeps its target alive until the running callback ends.
  systemClock.after(0, () => all.forEach(refresh));
  systemClock.after(0, () => {
    collect();
    for (refreshing of all) refresh(refreshing);
    refreshing = undefined;
  });
}

/**
 * An entry calls this on finding that its work was collected. Returns whether the forced collection took the
 * work, and if so tells the shutdown.
 */
export function noteCollected(work: Collected): boolean {
  refreshing?.onDropped(work);
  return refreshing !== undefined;
}

function collect(): void {
  if (globalThis.gc) return globalThis.gc();
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc') as () => void;
  setFlagsFromString('--no-expose-gc');
  gc();
}
