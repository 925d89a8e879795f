import type { Request } from './event-stream.js';

/** Node's request, with what Express adds to it. */
type Routed = Request & {
  readonly route?: { readonly path?: unknown };
  readonly originalUrl?: string;
};

/** Method and route, or method and path before a route is chosen. Never the query string. */
export function nameOf(request: Routed, route: unknown = request.route?.path): string {
  return `${request.method} ${route ?? (request.originalUrl ?? request.url ?? '').replace(/[?#].*/s, '')}`;
}
