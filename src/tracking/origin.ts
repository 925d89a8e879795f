import { AsyncLocalStorage } from 'node:async_hooks';
import type { Entry } from './entry.js';

// An AsyncLocalStorage slows every promise down on Node 20 and 22, so it is on only while an origin
// is open. It is never replaced: Node 24 copies the stores of all earlier instances into each new context.
const storage = new AsyncLocalStorage<Origin>();
let openOrigins = 0;

/** A hook or a worker, to which the work that it starts is attributed. */
export class Origin {
  isOpen = false;

  /**
   * @param take Is given each piece of that work as it begins. With none, the origin is awaited as
   * a whole, and its calls are not counted.
   */
  constructor(readonly take?: (entry: Entry) => void) {}

  run<T>(action: () => T): T {
    if (!this.isOpen) openOrigins++;
    this.isOpen = true;
    return storage.run(this, action);
  }

  /** Work that begins from now on is no longer attributed to it. */
  close(): void {
    if (this.isOpen && --openOrigins === 0) storage.disable();
    this.isOpen = false;
  }
}

export function currentOrigin(): Origin | undefined {
  const origin = openOrigins > 0 ? storage.getStore() : undefined;
  return origin?.isOpen ? origin : undefined;
}

/** Whether the code that is running belongs to an origin that is awaited as a whole. */
export function isExempt(): boolean {
  const origin = currentOrigin();
  return origin !== undefined && !origin.take;
}
