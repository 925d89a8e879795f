// An orphan is a response whose client has left before its end. The code that works on it goes on, and
// no open connection shows that any more.
import type { ServerResponse } from 'node:http';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { patch } from '../util/patch.js';
import { isEventStream, type Request, type Response } from './event-stream.js';

/** Nest's handler of a route, which includes its guards, pipes and interceptors. */
export type RouteHandler = (request: never, response: never, next: never) => unknown;

/** The key under which a response has the route that is handling it. */
const ROUTE = Symbol('route');

interface Route {
  readonly path: string;
  /** What the handler has returned. */
  result: unknown;
}

/** Fastify wraps Node's response in a reply, which has it as `raw`. */
type Routed = Response & { readonly raw?: Routed; [ROUTE]?: Route };

/** For each orphan, what stops counting it. */
const releases = new WeakMap<Response, () => void>();

/**
 * Counts each orphan until it is ended, or until its route's handler has settled. The second matters for
 * a response that nothing will end, such as a long poll or a download.
 */
export class Orphans extends InFlight {
  readonly adopt = (response: Response): void => {
    if (releases.has(response) || isEventStream(response)) return;
    const call = this.enter(requestNameOf(response), response);
    const release = (): void => this.leave(call);
    releases.set(response, release);
    patch(response as ServerResponse, 'end', (proceed, args) => (release(), proceed(...args)));
    releaseAfterHandler(response);
  };

  /**
   * Stops counting the orphans from before `time` that have no route's handler. Something still references
   * each of them, such as a list of subscribers, but after so long nothing is working on it.
   */
  dropBefore(time: number): void {
    for (const entry of this.awaited()) {
      const response = (entry.weakRef?.deref() as Call<Routed> | undefined)?.subject;
      if (entry.since < time && !response?.[ROUTE]?.result) entry.end();
    }
  }
}

/** Wraps a route's handler. Every request passes here, so it only leaves a note on the response. */
export function notingRoute(path: string, handler: RouteHandler): RouteHandler {
  return function (this: unknown, request, reply, next) {
    const response = (reply as Routed).raw ?? (reply as Routed);
    const route: Route = (response[ROUTE] = { path, result: undefined });
    route.result = handler.call(this, request, reply, next);
    if (releases.has(response)) releaseAfterHandler(response);
    return route.result;
  };
}

function releaseAfterHandler(response: Routed): void {
  const route = response[ROUTE];
  // A handler may have passed the request on to another route.
  const release = (): unknown => response[ROUTE] === route && releases.get(response)!();
  if (route?.result instanceof Promise) route.result.then(release, release);
}

/** Method and route, or method and path if no route is known. Never the query string, which may hold a secret. */
export function requestNameOf(response: Routed): string {
  // Express adds `route` and `originalUrl`.
  const {
    method,
    url,
    originalUrl = url,
    route,
  } = response.req as Request & Partial<{ originalUrl: string; route: Route }>;
  return `${method} ${response[ROUTE]?.path ?? route?.path ?? originalUrl?.replace(/[?#].*/s, '')}`;
}
