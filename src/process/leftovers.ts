import type { Leftovers } from '../engine/report.js';
import { waitWhile } from '../tracking/entry.js';
import { systemClock } from '../util/clock.js';

/** A healthy disk needs far less. One that hangs, or a read of a pipe, costs no more than this. */
const FILE_OPERATIONS_MS = 1000;

/** Counts what keeps the process alive and would be dropped by its exit, other than sockets. */
export function countLeftovers(): Leftovers {
  const resources = process.getActiveResourcesInfo();
  const count = (...types: string[]): number =>
    resources.filter((type) => types.includes(type)).length;
  return {
    timers: count('Timeout'),
    childProcesses: count('ProcessWrap'),
    fileOperations: count('FSReqCallback', 'FSReqPromise', 'CloseReq'),
  };
}

/** Resolves when no file operation is running, after a second at most, or when `signal` fires. */
export function letFileOperationsEnd(signal: AbortSignal): Promise<void> {
  const endsAt = systemClock.now() + FILE_OPERATIONS_MS;
  return waitWhile(
    () => countLeftovers().fileOperations > 0 && systemClock.now() < endsAt && !signal.aborted,
  );
}
