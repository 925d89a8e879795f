import { METHODS } from 'node:http';
import type { Server } from 'node:net';
import type { Handler, Handlers } from '../http/handlers.js';
import { hasMethods, peek } from '../util/shape.js';
import type { ServingApplication } from './application.js';
import { imitate, patch } from '../util/patch.js';
import { countBehindInterceptors, type ContextCreator } from './interceptors.js';

type Register = (...args: unknown[]) => unknown;

interface Adapter {
  [verb: string]: Register;
  use: Register;
  listen: Register;
  getInstance(): Record<symbol, unknown>;
  createMiddlewareFactory(...args: unknown[]): Register | Promise<Register>;
}

export const isHttp = (app: ServingApplication): boolean => app.httpAdapter !== undefined;

export const forcesClose = (app: ServingApplication): boolean =>
  Boolean(app.appOptions?.forceCloseConnections);

/** The server of an HTTP application, once that has been constructed. A microservice has none. */
export function httpServerOf(app: ServingApplication): Server | undefined {
  return app.httpAdapter && app.getHttpServer!();
}

/** Makes the adapter count every handler and middleware that it is given from now on. */
export function countHandlers(app: ServingApplication, handlers: Handlers): void {
  const adapter = app.httpAdapter as Adapter;
  const asMiddleware = (args: unknown[]): unknown[] =>
    wrapAll(args, (fn) => handlers.middleware(fn));

  for (const verb of ['all', ...METHODS.map((method) => method.toLowerCase())]) {
    if (!hasMethods(adapter, [verb])) continue;
    patch(adapter, verb, (proceed, args) =>
      proceed(...wrapAll(args, (fn) => handlers.route(String(args[0]), fn))),
    );
  }
  patch(adapter, 'use', (proceed, args) => proceed(...asMiddleware(args)));
  patch(adapter, 'createMiddlewareFactory', async (proceed, factoryArgs) => {
    const register = await proceed(...factoryArgs);
    return (...args: unknown[]) => register(...asMiddleware(args));
  });
}

export function countInterceptedMethods(app: ServingApplication, handlers: Handlers): void {
  const { routesResolver } = app as {
    routesResolver?: { routerExplorer?: { executionContextCreator?: ContextCreator } };
  };
  const creator = routesResolver?.routerExplorer?.executionContextCreator;
  countBehindInterceptors(creator!, (name, result) =>
    handlers.watch(name, result, undefined, result instanceof Promise),
  );
}

/** What a user passes to `http.createServer()` for one more server: Express itself, or Fastify's router. */
export function requestHandlersOf(app: ServingApplication): object[] {
  const instance = (app.httpAdapter as Adapter).getInstance();
  return [instance, peek(instance, 'routing')].filter((handler) => typeof handler === 'function');
}

/** Fastify 5 has `findRoute`, and Express 5 has `router`. */
interface Routing {
  findRoute?(route: { method: string; url: string }): unknown;
  readonly router?: { readonly stack: Layer[] };
}

/** A route or middleware of Express, as in router 2.2 and 2.3. A match has the part of the path that it covers. */
interface Layer {
  readonly route?: { readonly methods: Record<string, boolean> };
  readonly matchers: ((url: string) => false | { path: string; params: object })[];
}

/** Whether something answers a GET of this path. For an adapter of an unknown shape it says yes. */
export function hasRoute(app: ServingApplication, url: string): boolean {
  const routing = ((app.httpAdapter as Adapter).getInstance() ?? {}) as Routing;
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

/** Tells of the further servers that Fastify opens when `localhost` has several addresses. */
export function onSecondaryServer(
  app: ServingApplication,
  listener: (server: Server) => void,
): void {
  const fastify = (app.httpAdapter as Adapter).getInstance();
  const key = Object.getOwnPropertySymbols(fastify ?? {}).find(
    ({ description }) => description === 'fastify.serverBindings',
  );
  if (!key) return;
  // Nest passes a callback, which Fastify calls when all its servers listen.
  patch(app.httpAdapter as Adapter, 'listen', (proceed, args) =>
    proceed(
      ...args.map((arg) =>
        typeof arg === 'function'
          ? (...results: unknown[]) => (
              (fastify[key] as Server[]).forEach(listener),
              arg(...results)
            )
          : arg,
      ),
    ),
  );
}

function wrapAll(args: unknown[], wrap: (handler: Handler) => Handler): unknown[] {
  return args.map((arg) => {
    // Express knows an error handler by its four parameters, and a router or sub-app by `handle`.
    if (typeof arg !== 'function' || arg.length > 3 || 'handle' in arg) return arg;
    // Body parsers run for every request, and end when their client leaves.
    if (/^(json|urlencoded|raw|text)Parser$/.test(arg.name)) return arg;
    // Nest reads the name of middleware, and the version and Fastify's options of a handler.
    return imitate(arg, wrap(arg as Handler));
  });
}
