import type { Request } from './event-stream.js';

const ROUTE = Symbol('route');

type Routed = Request & { [ROUTE]?: string; originalUrl?: string };

export function setRoute(request: Request, path: string): void {
  (request as Routed)[ROUTE] = path;
}

/** Method and route, or method and path before a route is chosen. Never the query string. */
export function nameOf(request: Routed): string {
  const path = request[ROUTE] ?? (request.originalUrl ?? request.url ?? '').replace(/[?#].*/s, '');
  return `${request.method} ${path}`;
}
