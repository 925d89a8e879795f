import { createHook } from 'node:async_hooks';

/**
 * Counts of what was still pending at the exit, and that no step waits for. They change neither the report's
 * `clean` nor the exit code.
 */
export interface Leftovers {
  /** The timers that kept the process alive. A timer does not count after `unref()`. */
  readonly timers: number;
  readonly childProcesses: number;
  readonly fileOperations: number;
}

/** The async IDs of the running file operations that `process.getActiveResourcesInfo()` does not list. */
const fileJobs = new Set<number>();

/**
 * From version 26, Node runs `readFile()`, `writeFile()` and `appendFile()` as one job of its thread
 * pool, which only an async hook sees. That hook has a cost, so it is enabled once an exit is coming.
 */
export function followFileJobs(): void {
  if (parseInt(process.versions.node) < 26) return;
  const callbacks = {
    trackPromises: false,
    init(id: number, type: string, _trigger: number, resource: object): void {
      if (type === 'FSREQCALLBACK' && resource.constructor.name.endsWith('Job')) fileJobs.add(id);
    },
    after: (id: number): void => void fileJobs.delete(id),
  };
  createHook(callbacks).enable();
}

/** Counts what keeps the process alive and would be dropped by its exit, other than sockets. */
export function countLeftovers(): Leftovers {
  const resources = process.getActiveResourcesInfo();
  const count = (...types: string[]): number =>
    resources.filter((type) => types.includes(type)).length;
  return {
    timers: count('Timeout'),
    childProcesses: count('ProcessWrap'),
    fileOperations: count('FSReqCallback', 'FSReqPromise', 'CloseReq') + fileJobs.size,
  };
}
