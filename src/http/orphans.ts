// An orphan is a response whose client has left before the response ended. The code that works on it keeps
// running, but no open connection shows that. This file counts orphans, so that a shutdown waits for them.
import type { ServerResponse } from 'node:http';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { isPending } from '../tracking/promise-state.js';
import { patch } from '../util/patch.js';
import { isEventStream, type Request, type Response } from './responses.js';

/** Nest's handler of a route, which includes its guards, pipes and interceptors. */
export type RouteHandler = (request: never, response: never, next: never) => unknown;

/** The property of a response that holds the `Route` which is handling it. */
const ROUTE = Symbol('route');

interface Route {
  readonly path: string;
  /** What the handler has returned. */
  result: unknown;
}

/** Node's response, or Fastify's reply, which has Node's response as `raw`. */
type Routed = Response & { readonly raw?: Routed; [ROUTE]?: Route };

/** Node's request, with what Express adds to it. */
type RoutedRequest = Request & { readonly originalUrl?: string; readonly route?: Route };

/** For each orphan, the function that stops counting it. */
const releases = new WeakMap<Response, () => void>();

/**
 * Counts each orphan until its `end()` is called, or until the promise of its route handler has settled. The
 * handler's promise matters for a response that nothing will end, such as a long poll or a download.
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
   * Stops counting the orphans whose clients left before `time`, except those that a route handler is working
   * on. Something still references each of them, such as a list of subscribers, but after so long no code is
   * assumed to be working on them.
   */
  dropBefore(time: number): void {
    for (const entry of this.awaited()) {
      const response = (entry.weakRef?.deref() as Call<Routed> | undefined)?.subject;
      if (entry.since < time && !response?.[ROUTE]?.result) entry.end();
    }
  }
}

/**
 * Wraps a route's handler. Every request passes through the wrapper, so it does little: it stores the route's
 * path and the handler's result on the response, for the case that the client leaves.
 */
export function withRouteNote(path: string, handler: RouteHandler): RouteHandler {
  return function (this: unknown, request, reply, next) {
    const response = (reply as Routed).raw ?? (reply as Routed);
    const route: Route = (response[ROUTE] = { path, result: undefined });
    route.result = handler.call(this, request, reply, next);
    if (releases.has(response)) releaseAfterHandler(response);
    return route.result;
  };
}

/** Stops counting an orphan when the promise of its route handler settles, if there is such a promise. */
function releaseAfterHandler(response: Routed): void {
  const route = response[ROUTE];
  // If the handler has passed the request on to another route, that route's handler decides.
  const release = (): unknown => response[ROUTE] === route && releases.get(response)!();
  if (route?.result instanceof Promise) route.result.then(release, release);
}

/** Whether a route's handler is still working on this response. */
export function hasRunningHandler(response: Routed): boolean {
  const result = response[ROUTE]?.result;
  return result instanceof Promise && isPending(result);
}

/**
 * Names a request by its method and route, or by its method and path if no route is known. The name never
 * includes the query string, which may hold a secret.
 */
export function requestNameOf(response: Routed): string {
  const { method, url, originalUrl = url, route }: RoutedRequest = response.req;
  return `${method} ${response[ROUTE]?.path ?? route?.path ?? originalUrl?.replace(/[?#].*/s, '')}`;
}
