// An orphan is a response whose client has left before the response ended. The code that works on it keeps
// running, but no open connection shows that. This file counts orphans, so that a shutdown waits for them.
import type { ServerResponse } from 'node:http';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { isPending } from '../tracking/promise-state.js';
import { patch } from '../util/patch.js';
import { isEventStream, type Request, type Response } from './responses.js';

/** Nest's handler of a route, which includes its guards, pipes and interceptors. */
export type RouteHandler = (request: never, response: never, next: never) => unknown;

/** The property of a response that holds its `Note`. */
const NOTE = Symbol('nestjs-predestroy');

interface Route {
  readonly path: string;
  /** What the handler has returned. */
  result: unknown;
}

/** What is known of one response. */
interface Note {
  /** The latest route that has begun to handle the request. */
  route: Route | undefined;
  /** Set once the response is an orphan. It stops counting that orphan. */
  release: (() => void) | undefined;
}

/** Node's response, or Fastify's reply, which has Node's response as `raw`. */
type Noted = Response & { readonly raw?: Noted; [NOTE]?: Note };

/** Node's request, with what Express adds to it. */
type RoutedRequest = Request & { readonly originalUrl?: string; readonly route?: Route };

/**
 * Gives a response its note, unless it has one. Call it before the framework sees the response: Express
 * changes the response's prototype, after which V8 takes about 3 µs to add a property.
 */
export function noteOf(response: Noted): Note {
  return (response[NOTE] ??= { route: undefined, release: undefined });
}

/**
 * Counts each orphan until its `end()` is called, or until the promise of its route handler has settled. The
 * handler's promise matters for a response that nothing will end, such as a long poll or a download.
 */
export class Orphans extends InFlight {
  readonly adopt = (response: Response): void => {
    const note = noteOf(response);
    if (note.release || isEventStream(response)) return;
    const call = this.enter(requestNameOf(response), note);
    const release = (note.release = () => this.leave(call));
    patch(response as ServerResponse, 'end', (proceed, args) => (release(), proceed(...args)));
    releaseAfterHandler(note);
  };

  /**
   * Stops counting the orphans whose clients left before `time`, except those that a route handler is working
   * on. Something still references each of them, such as a list of subscribers, but after so long no code is
   * assumed to be working on them.
   */
  dropBefore(time: number): void {
    for (const entry of this.awaited()) {
      const note = (entry.weakRef?.deref() as Call<Note> | undefined)?.subject;
      if (entry.since < time && !note?.route?.result) entry.end();
    }
  }
}

/**
 * Wraps a route's handler. Every request passes through the wrapper, so it does little: it stores the route's
 * path and the handler's result on the response, for the case that the client leaves.
 */
export function withRouteNote(path: string, handler: RouteHandler): RouteHandler {
  return function (this: unknown, request, reply, next) {
    const note = (reply as Noted)[NOTE] ?? noteOf((reply as Noted).raw ?? reply);
    const route: Route = (note.route = { path, result: undefined });
    route.result = handler.call(this, request, reply, next);
    if (note.release) releaseAfterHandler(note);
    return route.result;
  };
}

/** Stops counting an orphan when the promise of its route handler settles, if there is such a promise. */
function releaseAfterHandler(note: Note): void {
  const { route } = note;
  // If the handler has passed the request on to another route, that route's handler decides.
  const release = (): unknown => note.route === route && note.release!();
  if (route?.result instanceof Promise) route.result.then(release, release);
}

/** Whether a route's handler is still working on this response. */
export function hasRunningHandler(response: Response): boolean {
  const result = noteOf(response).route?.result;
  return result instanceof Promise && isPending(result);
}

/**
 * Names a request by its method and route, or by its method and path if no route is known. The name never
 * includes the query string, which may hold a secret.
 */
export function requestNameOf(response: Response): string {
  const { method, url, originalUrl = url, route }: RoutedRequest = response.req;
  return `${method} ${noteOf(response).route?.path ?? route?.path ?? originalUrl?.replace(/[?#].*/s, '')}`;
}
