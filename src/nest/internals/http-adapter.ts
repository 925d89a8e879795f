import { METHODS } from 'node:http';
import type { Server } from 'node:net';
import type { Handler, Handlers } from '../../http/handlers.js';
import type { ServingApplication } from './application.js';
import { intercept } from './intercept.js';
import { countBehindInterceptors, type ContextCreator } from './interceptors.js';
import { requireMethods } from './shape.js';

type Register = (...args: unknown[]) => unknown;

interface Adapter {
  [verb: string]: Register;
  use: Register;
  getInstance(): Record<symbol, unknown>;
  createMiddlewareFactory(...args: unknown[]): Register | Promise<Register>;
}

/** Makes the adapter count every handler and middleware that it is given from now on. */
export function countHandlers(app: ServingApplication, handlers: Handlers): void {
  const adapter = app.httpAdapter as Adapter;
  requireMethods('HTTP adapter', adapter, ['get', 'use', 'createMiddlewareFactory']);
  const asMiddleware = (args: unknown[]): unknown[] =>
    wrapAll(args, (fn) => handlers.middleware(fn));

  for (const verb of ['all', ...METHODS.map((method) => method.toLowerCase())]) {
    if (typeof adapter[verb] !== 'function') continue;
    intercept(adapter, verb, (proceed, args) =>
      proceed!(...wrapAll(args, (fn) => handlers.route(String(args[0]), fn))),
    );
  }
  intercept(adapter, 'use', (proceed, args) => proceed(...asMiddleware(args)));
  intercept(adapter, 'createMiddlewareFactory', async (proceed, factoryArgs) => {
    const register = await proceed(...factoryArgs);
    return (...args: unknown[]) => register(...asMiddleware(args));
  });
}

export function countInterceptedMethods(app: ServingApplication, handlers: Handlers): void {
  const { routesResolver } = app as {
    routesResolver?: { routerExplorer?: { executionContextCreator?: ContextCreator } };
  };
  const creator = routesResolver?.routerExplorer?.executionContextCreator;
  requireMethods('InterceptorsConsumer', creator?.interceptorsConsumer, ['intercept']);
  countBehindInterceptors(creator!, (name, result) => handlers.count(name, result));
}

/** The further servers that Fastify opens when `localhost` has several addresses. */
export function secondaryServers(app: ServingApplication): Server[] {
  const fastify = (app.httpAdapter as Adapter).getInstance();
  const key = Object.getOwnPropertySymbols(fastify).find(
    ({ description }) => description === 'fastify.serverBindings',
  );
  return key ? (fastify[key] as Server[]) : [];
}

function wrapAll(args: unknown[], wrap: (handler: Handler) => Handler): unknown[] {
  return args.map((arg) => {
    // Express knows an error handler by its four parameters, and a router or sub-app by `handle`.
    if (typeof arg !== 'function' || arg.length > 3 || 'handle' in arg) return arg;
    // Body parsers run for every request, and end when their client leaves.
    if (/^(json|urlencoded|raw|text)Parser$/.test(arg.name)) return arg;
    // Nest reads the name of middleware, and the version and Fastify's options of a handler.
    const wrapped = Object.assign(wrap(arg as Handler), arg);
    for (const key of Reflect.getMetadataKeys(arg)) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, arg), wrapped);
    }
    return Object.defineProperty(wrapped, 'name', { value: arg.name });
  });
}
