import { Observable, Subscriber, type Observer, type Operator, type Subscription } from 'rxjs';

type Handler<T> = ((value: T) => void) | null;

/**
 * An Observable whose subscribers cannot disturb a shutdown: what they throw goes to `onError`. rxjs would
 * rethrow such an error from a timer, which crashes the process. Observables from `pipe()` are guarded too.
 */
export class GuardedObservable<T> extends Observable<T> {
  readonly #onError: (error: unknown) => void;

  constructor(source: Observable<T>, onError: (error: unknown) => void) {
    super((subscriber) => source.subscribe(subscriber));
    this.#onError = onError;
  }

  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return new GuardedObservable(super.lift(operator), this.#onError);
  }

  override subscribe(
    first?: Partial<Observer<T>> | Handler<T>,
    error?: Handler<unknown>,
    complete?: Handler<void>,
  ): Subscription {
    // An operator's own subscriber needs no guard: it passes errors down the pipe, to the user's subscriber.
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = first && typeof first === 'object' ? first : { next: first, error, complete };
    const guard =
      <V>(handler: Handler<V> | undefined) =>
      (value?: V): void =>
        void (async () => handler?.call(observer, value as V))().catch(this.#onError);
    return super.subscribe({
      next: guard(observer.next),
      error: guard(observer.error ?? this.#onError),
      complete: guard(observer.complete),
    });
  }
}
