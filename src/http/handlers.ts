import type { ServerResponse } from 'node:http';
import { setTimeout } from 'node:timers';
import { Waiters, type Activity } from '../work/activity.js';
import type { Request } from './event-stream.js';
import { nameOf, setRoute } from './route-name.js';

/** Middleware may never call `next()` once its client has left, so the wait for that is bounded. */
const ORPHAN_MS = 5000;

type Next = (...args: unknown[]) => unknown;
export type Handler = (request: never, response: never, next: Next) => unknown;

/** A call that has not ended. They form a ring, which costs less for each request than a Set. */
interface Call {
  readonly subject: Request | string;
  previous: Call;
  next: Call;
}

/** Counts the code that runs for requests, which goes on when their clients have left. */
export class Handlers implements Activity {
  readonly #ring = { subject: '' } as Call;
  readonly #idle = new Waiters();

  constructor() {
    this.#ring.next = this.#ring.previous = this.#ring;
  }

  get isIdle(): boolean {
    return this.#ring.next === this.#ring;
  }

  /** Wraps a route's handler, with its guards, to count until its promise settles. */
  route(path: string, handler: Handler): Handler {
    const count = this.count.bind(this);
    return function (this: unknown, request: Request & { raw?: Request }, response, next) {
      const raw = request.raw ?? request;
      setRoute(raw, path);
      return count(raw, handler.call(this, request as never, response, next));
    };
  }

  /** Wraps middleware, to count until its promise settles and it has called `next()` or replied. */
  middleware(middleware: Handler): Handler {
    const count = this.count.bind(this);
    const hold = this.#hold.bind(this);
    return function (this: unknown, request: Request, response: ServerResponse, next) {
      let onNext: (() => void) | undefined;
      let hasPassedOn = false;
      const result = middleware.call(this, request as never, response as never, (...args) => {
        hasPassedOn = true;
        onNext?.();
        return next(...args);
      });
      if (!hasPassedOn && !response.writableEnded) onNext = hold(request, response);
      return count(request, result);
    };
  }

  /** If `result` is a promise, counts it and gives one that settles alike. */
  count(subject: Request | string, result: unknown): unknown {
    if (!(result instanceof Promise)) return result;
    const call = this.#begin(subject);
    return result.then(
      (value: unknown) => {
        this.#end(call);
        return value;
      },
      (error: unknown) => {
        this.#end(call);
        throw error;
      },
    );
  }

  /** Stops counting the calls that have begun. */
  forget(): void {
    while (!this.isIdle) this.#end(this.#ring.next);
  }

  onIdle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : this.#idle.wait();
  }

  names(): string[] {
    const subjects = new Set<Request | string>();
    for (let call = this.#ring.next; call !== this.#ring; call = call.next)
      subjects.add(call.subject);
    return Array.from(subjects, (subject) =>
      typeof subject === 'string' ? subject : nameOf(subject),
    );
  }

  #hold(request: Request, response: ServerResponse): () => void {
    const call = this.#begin(request);
    let timer: NodeJS.Timeout | undefined;
    const release = (): void => {
      timer?.close();
      response.off('close', onClose);
      this.#end(call);
    };
    const onClose = (): void => {
      if (response.headersSent) return release();
      timer = setTimeout(release, ORPHAN_MS).unref();
      const end = response.end as (...args: unknown[]) => ServerResponse;
      response.end = (...args: unknown[]) => {
        release();
        return end.apply(response, args);
      };
    };
    if (response.destroyed || request.socket.destroyed) onClose();
    else response.on('close', onClose);
    return release;
  }

  #begin(subject: Request | string): Call {
    const call = { subject, previous: this.#ring.previous, next: this.#ring };
    call.previous.next = this.#ring.previous = call;
    return call;
  }

  #end(call: Call): void {
    call.previous.next = call.next;
    call.next.previous = call.previous;
    call.next = call.previous = call;
    if (this.isIdle) this.#idle.wake();
  }
}
