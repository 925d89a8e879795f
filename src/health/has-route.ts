import { frameworkOf, type ServingApplication } from '../nest-compat/application.js';

/** Fastify 5 has `findRoute`, and Express 5 has `router`. */
interface Routing {
  findRoute?(route: { method: string; url: string }): unknown;
  readonly router?: { readonly stack: ExpressLayer[] };
}

/**
 * A route or middleware of Express, as in versions 2.2 and 2.3 of the `router` package. A match's `path` is
 * the part of the URL that the layer covers.
 */
interface ExpressLayer {
  readonly route?: { readonly methods: Record<string, boolean> };
  readonly matchers: ((url: string) => false | { path: string; params: object })[];
}

/**
 * Whether a route or middleware answers a GET of `url`. If the router has an unknown shape, it returns true.
 */
export function hasRoute(app: ServingApplication, url: string): boolean {
  const routing = (frameworkOf(app) ?? {}) as Routing;
  if (routing.findRoute) return routing.findRoute({ method: 'GET', url }) !== null;
  // Express 4 has `_router`, and throws if it is asked for `router`.
  if ('_router' in routing || !routing.router?.stack.every(({ matchers }) => matchers)) return true;
  const prefix = app.config!.getGlobalPrefix().replaceAll('/', '');
  return routing.router.stack.some(({ route, matchers }) => {
    const match = matchers.map((matcher) => matcher(url)).find(Boolean);
    if (!match) return false;
    // Nest may add middleware as a route for all methods.
    if (route && !(route.methods.get && route.methods.post)) return route.methods.get;
    // Middleware for all paths, for the whole prefix or for a wildcard only passes the request on.
    const isForAll = ['', prefix].includes(match.path.replaceAll('/', ''));
    return !isForAll && Object.keys(match.params).length === 0;
  });
}
