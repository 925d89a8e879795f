import type { Leftovers } from '../engine/report.js';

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
