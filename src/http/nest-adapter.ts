import { METHODS } from 'node:http';
import type { Server } from 'node:net';
import type { ServingApplication } from '../nest-compat/application.js';
import { countBehindInterceptors, type ContextCreator } from '../nest-compat/interceptors.js';
import { imitate, patch } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';
import type { Handler, Handlers } from './handlers.js';

type Register = (...args: unknown[]) => unknown;

interface Adapter {
  [verb: string]: Register;
  use: Register;
  listen: Register;
  getInstance(): Record<symbol, unknown>;
  createMiddlewareFactory(...args: unknown[]): Register | Promise<Register>;
}

/** Makes the adapter count every handler and middleware that it is given from now on. */
export function countHandlers(app: ServingApplication, handlers: Handlers): void {
  const adapter = app.httpAdapter as unknown as Adapter;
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
  const instance = (app.httpAdapter as unknown as Adapter).getInstance();
  return [instance, peek(instance, 'routing')].filter((handler) => typeof handler === 'function');
}

/** Tells of the further servers that Fastify opens when `localhost` has several addresses. */
export function onSecondaryServer(
  app: ServingApplication,
  listener: (server: Server) => void,
): void {
  const fastify = (app.httpAdapter as unknown as Adapter).getInstance();
  const key = Object.getOwnPropertySymbols(fastify ?? {}).find(
    ({ description }) => description === 'fastify.serverBindings',
  );
  if (!key) return;
  // Nest passes a callback, which Fastify calls when all its servers listen.
  patch(app.httpAdapter as unknown as Adapter, 'listen', (proceed, args) =>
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
