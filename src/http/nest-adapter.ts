// What the HTTP drain needs of Nest's adapters for Express and Fastify.
import { subscribe } from 'node:diagnostics_channel';
import { METHODS } from 'node:http';
import type { Server } from 'node:net';
import { frameworkOf, type ServingApplication } from '../nest-compat/application.js';
import { imitate, patch } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';
import { notingRoute, type RouteHandler } from './orphans.js';

type Adapter = Record<string, (...args: unknown[]) => unknown>;

/** Makes the adapter wrap the handler of every route that it is given from now on. */
export function noteRoutes(app: ServingApplication): void {
  const adapter = app.httpAdapter as unknown as Adapter;
  for (const verb of ['all', ...METHODS.map((method) => method.toLowerCase())]) {
    if (!hasMethods(adapter, [verb])) continue;
    patch(adapter, verb, (proceed, args) => {
      // Nest reads the version and Fastify's options from the properties of a handler.
      const wrapped = (arg: unknown): unknown =>
        isHandler(arg) ? imitate(arg, notingRoute(String(args[0]) || '/', arg)) : arg;
      return proceed(...args.map(wrapped));
    });
  }
}

/** Express knows an error handler by its four parameters, and a router or sub-application by `handle`. */
function isHandler(value: unknown): value is RouteHandler {
  return typeof value === 'function' && value.length <= 3 && !('handle' in value);
}

/** By the function that a server calls for each request. */
const serverListeners = new WeakMap<object, (server: Server) => void>();
let isSubscribed = false;

/**
 * Calls back for each server that is about to listen for this application. Besides Nest's own, that is one
 * that the user has made around Express or Fastify's `routing`, and Fastify's second server for `localhost`.
 */
export function onServerOf(app: ServingApplication, listener: (server: Server) => void): void {
  const framework = frameworkOf(app);
  for (const handler of [framework, peek(framework, 'routing')]) {
    if (typeof handler === 'function') serverListeners.set(handler, listener);
  }
  if (isSubscribed) return;
  isSubscribed = true;
  subscribe('tracing:net.server.listen:asyncStart', announceServer);
}

function announceServer(message: unknown): void {
  const { server } = message as { server: Server };
  for (const handler of server.listeners('request')) serverListeners.get(handler)?.(server);
}
