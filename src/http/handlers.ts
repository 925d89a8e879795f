import type { ServerResponse } from 'node:http';
import { setTimeout } from 'node:timers';
import { Waiters, type Activity } from '../work/activity.js';
import type { Request } from './event-stream.js';
import { nameOf } from './route-name.js';

/** Middleware may never call `next()` once its client has left, so the wait for that is bounded. */
const ORPHAN_MS = 5000;

type Next = (error?: unknown) => unknown;
export type Handler = (request: never, response: never, next: Next) => unknown;

/** A call that has not ended. They form a ring, which costs less for each request than a Set. */
interface Call {
  /** Fastify's request wraps Node's. */
  readonly subject: (Request & { readonly raw?: Request }) | string;
  readonly route: string | undefined;
  previous: Call;
  next: Call;
}

/**
 * Counts the code that runs for requests, which goes on when their clients have left. It is on the
 * path of every request, and so neither adds a property to one nor reads any in the usual case.
 */
export class Handlers implements Activity {
  readonly #ring = { subject: '', route: undefined } as Call;
  readonly #idle = new Waiters();

  constructor() {
    this.#ring.previous = this.#ring.next = this.#ring;
  }

  get isIdle(): boolean {
    return this.#ring.next === this.#ring;
  }

  /** Wraps a route's handler, with its guards, to count until its promise settles. */
  route(path: string, handler: Handler): Handler {
    const count = this.count;
    return function (this: unknown, request, response, next) {
      return count(request, handler.call(this, request, response, next), path);
    };
  }

  /** Wraps middleware, to count until its promise settles and it has called `next()` or replied. */
  middleware(middleware: Handler): Handler {
    const count = this.count;
    const hold = this.#hold.bind(this);
    return function (this: unknown, request: Request, response: ServerResponse, next) {
      let onNext: (() => void) | undefined;
      let hasPassedOn = false;
      const result = middleware.call(this, request as never, response as never, (error) => {
        hasPassedOn = true;
        onNext?.();
        return next(error);
      });
      if (!hasPassedOn && !response.writableEnded) onNext = hold(request, response);
      // Counting handles the rejection, so a caller that ignores it is given a promise that does not.
      return result instanceof Promise ? count(request, result).then() : result;
    };
  }

  /** Counts `result`, if it is a promise. Its rejection is left to the caller to handle. */
  readonly count = <T>(subject: Call['subject'], result: T, route?: string): T => {
    if (result instanceof Promise) {
      const call = this.#begin(subject, route);
      const end = (): void => this.#end(call);
      result.then(end, end);
    }
    return result;
  };

  /** Stops counting the calls that have begun. */
  forget(): void {
    while (!this.isIdle) this.#end(this.#ring.next);
  }

  onIdle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : this.#idle.wait();
  }

  /** One name for each request. Those of `others` are added, unless they are among them. */
  names(others: readonly Request[]): string[] {
    const routes = new Map<Request | string, string | undefined>(
      others.map((other) => [other, undefined]),
    );
    for (let call = this.#ring.next; call !== this.#ring; call = call.next) {
      const subject =
        typeof call.subject === 'string' ? call.subject : (call.subject.raw ?? call.subject);
      routes.set(subject, call.route ?? routes.get(subject));
    }
    return Array.from(routes, ([subject, route]) =>
      typeof subject === 'string' ? subject : nameOf(subject, route),
    );
  }

  #hold(request: Request, response: ServerResponse): () => void {
    const call = this.#begin(request, undefined);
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
    if (response.destroyed || request.socket?.destroyed) onClose();
    else response.on('close', onClose);
    return release;
  }

  #begin(subject: Call['subject'], route: string | undefined): Call {
    const call = { subject, route, previous: this.#ring.previous, next: this.#ring };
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
