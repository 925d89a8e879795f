import { types } from 'node:util';
import { Entry } from '../tracking/entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { patch } from '../util/patch.js';
import { isEventStream, type Request, type Response } from './event-stream.js';
import { nameOf } from './route-name.js';

export type Handler = (request: never, response: never, next: never) => unknown;

/** Fastify wraps Node's request and response. */
type Wrapped<T> = T & { readonly raw?: T };

/** The name of a call that is not a route's handler: of middleware, or for a client that has left. */
const NO_ROUTE = '';

function responseOf(call: Call | undefined): Response | undefined {
  const response = call?.subject as Wrapped<Response> | undefined;
  return response?.raw ?? response;
}

const callOf = (entry: Entry): Call | undefined =>
  entry.isPolled ? undefined : (entry.weakRef?.deref() as Call | undefined);

/**
 * Counts the code that runs for requests, which goes on when their clients have left. It is on the
 * path of every request, and so adds no property or listener to one.
 */
export class Handlers extends InFlight {
  /** For a response that nobody will read: its call, or null once its route's handler has ended. */
  readonly #orphans = new WeakMap<Response, Call | null>();

  /** Wraps a route's handler, with its guards, to count until its promise settles. */
  route(path: string, handler: Handler): Handler {
    return counting(this, path || '/', handler, (result) => result instanceof Promise);
  }

  /** Wraps middleware, to count until its promise settles. Fastify does not await that promise. */
  middleware(middleware: Handler): Handler {
    const isAsync = types.isAsyncFunction(middleware);
    return counting(this, NO_ROUTE, middleware, () => isAsync);
  }

  /** Once a route's handler has ended, nothing is taken to be working on its response any more. */
  override leave(call: Call): void {
    super.leave(call);
    const response = call.name === NO_ROUTE ? undefined : responseOf(call);
    if (response?.writableEnded === false) this.dropOrphan(response);
  }

  /**
   * The client has left before its response had ended. Whatever is working on it, a raw route or
   * callback-style middleware too, counts until it ends the response or lets go of it.
   */
  readonly addOrphan = (response: Response): void => {
    if (this.#orphans.has(response) || isEventStream(response)) return;
    this.#orphans.set(response, this.enter(NO_ROUTE, response));
    patch(response as { end(...args: unknown[]): unknown }, 'end', (proceed, args) => {
      this.dropOrphan(response);
      return proceed(...args);
    });
  };

  /**
   * Stops counting the responses that lost their client before `time`. Something still references
   * each of them, such as a list of subscribers, but after so long no handler is working on it.
   */
  dropOrphansBefore(time: number): void {
    for (const entry of this.awaited()) {
      if (entry.since < time && callOf(entry)?.name === NO_ROUTE) entry.end();
    }
  }

  /** One name for each request that is among `others`, or that one of `entries` is working on. */
  namesWith(others: readonly Request[], entries: readonly Entry[] = this.awaited()): string[] {
    const names = new Map<object, string>(others.map((other) => [other, nameOf(other)]));
    for (const entry of entries) {
      const call = callOf(entry);
      const key = responseOf(call)?.req ?? entry;
      if (call?.name || !names.has(key)) names.set(key, entry.name);
    }
    return [...names.values()];
  }

  override takeUnfinished(): string[] {
    const names = this.namesWith([], this.running());
    super.takeUnfinished();
    return names;
  }

  /** The requests for which code is running that can still end. */
  handled(): Set<Request | undefined> {
    return new Set(this.awaited().map((entry) => responseOf(callOf(entry))?.req));
  }

  protected override entryFor(call: Call): Entry {
    const request = responseOf(call)?.req;
    return new Entry(request ? nameOf(request, call.name || undefined) : call.name);
  }

  /** Nothing is working on this response any more, whatever becomes of its client. */
  dropOrphan(response: Response): void {
    const call = this.#orphans.get(response);
    if (call) this.leave(call);
    this.#orphans.set(response, null);
  }
}

function counting(
  handlers: Handlers,
  name: string,
  handler: Handler,
  isFresh: (result: unknown) => boolean,
): Handler {
  return function (this: unknown, request, response, next) {
    const result = handler.call(this, request, response, next);
    return handlers.watch(name, result, response, isFresh(result));
  };
}
