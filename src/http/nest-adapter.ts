// Connects the HTTP drain to Nest's adapters for Express and Fastify: it wraps route handlers, and finds the
// servers of an application.
import { subscribe } from 'node:diagnostics_channel';
import { METHODS } from 'node:http';
import type { Server } from 'node:net';
import { frameworkOf, type ServingApplication } from '../nest-compat/application.js';
import { imitate, patch } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';
import { withRouteNote, type RouteHandler } from './orphans.js';

type Adapter = Record<string, (...args: unknown[]) => unknown>;

/** Makes the adapter wrap the handler of every route that it is given from now on. */
export function noteRoutes(app: ServingApplication): void {
  const adapter = app.httpAdapter as unknown as Adapter;
  for (const verb of ['all', ...METHODS.map((method) => method.toLowerCase())]) {
    if (!hasMethods(adapter, [verb])) continue;
    patch(adapter, verb, (proceed, args) => {
      // `imitate()` copies the handler's properties, from which Nest reads the version and Fastify's options.
      const wrapped = (arg: unknown): unknown =>
        isHandler(arg) ? imitate(arg, withRouteNote(String(args[0]) || '/', arg)) : arg;
      return proceed(...args.map(wrapped));
    });
  }
}

/**
 * Whether `value` is a plain route handler. Express recognises an error handler by its four parameters, and a
 * router or sub-application by its `handle` property.
 */
function isHandler(value: unknown): value is RouteHandler {
  return typeof value === 'function' && value.length <= 3 && !('handle' in value);
}

/** The callbacks of `onServerOf()`, keyed by the function that an application's servers call for each request. */
const byRequestHandler = new WeakMap<object, (server: Server) => void>();
let isSubscribed = false;

/**
 * Calls `listener` with each server that is about to listen for this application. That includes Nest's own
 * server, any that the user has created around Express or Fastify's `routing`, and Fastify's second server
 * for `localhost`.
 */
export function onServerOf(app: ServingApplication, listener: (server: Server) => void): void {
  const framework = frameworkOf(app);
  for (const handler of [framework, peek(framework, 'routing')]) {
    if (typeof handler === 'function') byRequestHandler.set(handler, listener);
  }
  if (isSubscribed) return;
  isSubscribed = true;
  subscribe('tracing:net.server.listen:asyncStart', onServerListen);
}

function onServerListen(message: unknown): void {
  const { server } = message as { server: Server };
  for (const handler of server.listeners('request')) byRequestHandler.get(handler)?.(server);
}
