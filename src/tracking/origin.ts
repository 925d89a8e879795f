import { AsyncLocalStorage } from 'node:async_hooks';
import type { Entry } from './entry.js';

// An AsyncLocalStorage slows every promise down on Node 20 and 22, so this storage is enabled only while an
// origin is open. It is never replaced by a new instance, because Node 24 copies the stores of all earlier
// instances into each new context.
const storage = new AsyncLocalStorage<Origin>();
let openOrigins = 0;

/**
 * An origin stands for a hook or a worker, and tells which work that hook or worker has started. Work that
 * begins inside `run()`, or in anything that `run()` awaits or schedules, is attributed to the origin until
 * `close()`.
 */
export class Origin {
  isOpen = false;

  /**
   * @param take Is called with each piece of the origin's work as it begins. Without `take`, the hook or
   * worker is awaited as a whole, and its calls are not counted.
   */
  constructor(readonly take?: (entry: Entry) => void) {}

  run<T>(action: () => T): T {
    if (!this.isOpen) openOrigins++;
    this.isOpen = true;
    return storage.run(this, action);
  }

  /** Work that begins after this call is not attributed to the origin. */
  close(): void {
    if (this.isOpen && --openOrigins === 0) storage.disable();
    this.isOpen = false;
  }
}

export function currentOrigin(): Origin | undefined {
  const origin = openOrigins > 0 ? storage.getStore() : undefined;
  return origin?.isOpen ? origin : undefined;
}

/** Whether calls of the running code are not to be counted, because its origin is awaited as a whole. */
export function isInUncountedOrigin(): boolean {
  const origin = currentOrigin();
  return origin !== undefined && !origin.take;
}
