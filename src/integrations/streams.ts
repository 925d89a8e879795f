import { defer, finalize, Subject, takeUntil, type Observable } from 'rxjs';
import type { InFlight } from '../tracking/in-flight.js';

/**
 * Returns an Observable like `stream`, whose subscriptions count in each of `counters` until they end.
 *
 * @param error The error that a subscriber gets when the stream's time is up. Without it, the stream goes on.
 */
export function countStream<T>(
  name: string,
  stream: Observable<T>,
  counters: readonly InFlight[],
  error?: object,
): Observable<T> {
  return defer(() => {
    const cut = new Subject<never>();
    const ends = counters.map((counter) => counter.begin(name, () => error && cut.error(error)));
    return stream.pipe(
      takeUntil(cut),
      finalize(() => ends.forEach((end) => end())),
    );
  });
}
