import { defer, finalize, type Observable } from 'rxjs';
import type { WorkSource } from '../nest/work-source.js';

export type Counter = Pick<WorkSource, 'begin'>;

/** If `result` is a promise, counts it and gives one that settles alike. */
export function countPromise<T>(counter: Counter, name: string, result: T): T {
  if (typeof (result as Partial<Promise<unknown>> | undefined)?.then !== 'function') return result;
  return Promise.resolve(result).finally(counter.begin(name)) as T;
}

/** Counts each subscription, until it ends. */
export function countStream<T>(
  counter: Counter,
  name: string,
  stream: Observable<T>,
): Observable<T> {
  return defer(() => stream.pipe(finalize(counter.begin(name))));
}

/** Counts in all of these at once. */
export function together(...counters: Counter[]): Counter {
  return {
    begin(name) {
      const ends = counters.map((counter) => counter.begin(name));
      return () => ends.forEach((end) => end());
    },
  };
}
