import { defer, filter, Subject, takeUntil, tap, type Observable } from 'rxjs';
import type { Log } from '../lifecycle/log.js';
import type { Budget } from '../tracking/budget.js';
import { repeat, systemClock } from '../util/clock.js';
import { oneLine } from '../util/text.js';

/**
 * Ends the streams with which a microservice answers. An Observable that has not yet given a value
 * is taken for a slow reply and is awaited, unless it has been silent for longer than `silenceMs`.
 */
export class EndlessStreams {
  readonly #log: Log;
  readonly #timeIsUp = new Subject<Budget>();

  constructor(log: Log) {
    this.#log = log;
  }

  endable<T>(name: string, stream: Observable<T>): Observable<T> {
    return defer(() => {
      const since = systemClock.now();
      let hasEmitted = false;
      const end = this.#timeIsUp.pipe(
        filter(({ silenceMs }) => hasEmitted || systemClock.now() - since > silenceMs),
        tap(() =>
          this.#log.warnOnce(`A stream of ${oneLine(name)} was still open, and has been ended.`),
        ),
      );
      return stream.pipe(
        tap(() => (hasEmitted = true)),
        takeUntil(end),
      );
    });
  }

  /** Ends them every `streamMs`, until the result is called. */
  keepEnding(budget: Budget): () => void {
    return repeat(budget.streamMs, () => this.#timeIsUp.next(budget));
  }
}
