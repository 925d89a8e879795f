import { types } from 'node:util';
import { Entry } from '../tracking/entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { replaceMethod } from '../util/patch.js';
import { isEventStream, type Request, type Response } from './event-stream.js';
import { nameOf } from './route-name.js';

export type Handler = (request: never, response: never, next: never) => unknown;

/** Fastify wraps Node's request and response. */
type Wrapped<T> = T & { readonly raw?: T };

/** The name of a call for a request whose route is not known. */
const NO_ROUTE = '';

function requestOf(call: Call | undefined): Request | undefined {
  const request = call?.subject as Wrapped<Request> | undefined;
  return request?.raw ?? request;
}

const callOf = (entry: Entry): Call | undefined =>
  entry.isPolled ? undefined : (entry.lifeline?.deref() as Call | undefined);

/**
 * Counts the code that runs for requests, which goes on when their clients have left. It is on the
 * path of every request, and so adds no property or listener to one.
 */
export class Handlers extends InFlight {
  /** For a response that nobody will read: its call, or null once its route's handler has ended. */
  readonly #orphans = new WeakMap<Response, Call | null>();

  /** Wraps a route's handler, with its guards, to count until its promise settles. */
  route(path: string, handler: Handler): Handler {
    const count = this.count;
    return function (this: unknown, request, response, next) {
      return count(path, request, handler.call(this, request, response, next), response);
    };
  }

  /** Wraps middleware, to count until its promise settles. Fastify does not await that promise. */
  middleware(middleware: Handler): Handler {
    const [enter, leaveAfter, watch] = [
      this.enter.bind(this),
      this.leaveAfter.bind(this),
      this.watch.bind(this),
    ];
    const isAsync = types.isAsyncFunction(middleware);
    return function (this: unknown, request, response, next) {
      const call = isAsync && enter(NO_ROUTE, request);
      const result = middleware.call(this, request, response, next);
      if (call) return leaveAfter(call, result as Promise<unknown>);
      return result instanceof Promise ? watch(nameOf(request), result) : result;
    };
  }

  /** A faster `watch()`, for a promise whose rejection Express, Fastify or Nest is about to handle. */
  readonly count = <T>(name: string, request: unknown, result: T, reply?: Wrapped<Response>): T => {
    if (!(result instanceof Promise)) return result;
    const call = this.enter(name, request);
    const end = (): void => {
      this.leave(call);
      const response = reply?.raw ?? reply;
      if (response?.writableEnded === false) this.dropOrphan(response);
    };
    result.then(end, end);
    return result;
  };

  /**
   * The client has left before its response had ended. Whatever is working on it, a raw route or
   * callback-style middleware too, counts until it ends the response or lets go of it.
   */
  readonly addOrphan = (response: Response): void => {
    if (this.#orphans.has(response) || isEventStream(response)) return;
    this.#orphans.set(response, this.enter(NO_ROUTE, response.req));
    replaceMethod(response, 'end', (current) => (...args) => {
      this.dropOrphan(response);
      return current().apply(response, args);
    });
  };

  /** Stops counting responses that lost their client before `time`. They are kept, not worked on. */
  dropOrphansBefore(time: number): void {
    for (const entry of this.awaited()) {
      if (entry.since < time && callOf(entry)?.name === NO_ROUTE) entry.end();
    }
  }

  /** One name for each request. Those of `others` are added, unless they are among them. */
  namesWith(others: readonly Request[], entries: readonly Entry[] = this.awaited()): string[] {
    const names = new Map<object, string>(others.map((other) => [other, nameOf(other)]));
    for (const entry of entries) {
      const call = callOf(entry);
      const key = requestOf(call) ?? entry;
      if (call?.name || !names.has(key)) names.set(key, entry.name);
    }
    return [...names.values()];
  }

  override unfinished(): string[] {
    return this.namesWith([], this.running());
  }

  /** The requests for which code is running that can still end. */
  handled(): Set<Request | undefined> {
    return new Set(this.awaited().map((entry) => requestOf(callOf(entry))));
  }

  protected override entryFor(call: Call): Entry {
    const request = requestOf(call);
    return new Entry(request ? nameOf(request, call.name || undefined) : call.name);
  }

  /** Nothing is working on this response any more, whatever becomes of its client. */
  dropOrphan(response: Response): void {
    const call = this.#orphans.get(response);
    if (call) this.leave(call);
    this.#orphans.set(response, null);
  }
}
