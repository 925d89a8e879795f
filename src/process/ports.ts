import { onAbort } from '../util/waiters.js';

// With hot reload, the next application starts in the same process while the previous one is still closing.
// This file lets the new application ask the old one to free its ports early.

const offers = new Set<() => void>();

/** A closing application offers to free a port early, by `free()`. The offer holds until `withdrawn` fires. */
export function offerPort(free: () => void, withdrawn: AbortSignal): void {
  offers.add(free);
  onAbort(withdrawn, () => offers.delete(free));
}

/** A starting application calls this to free every port that is on offer. */
export function requestPorts(): void {
  for (const free of offers) free();
  offers.clear();
}
