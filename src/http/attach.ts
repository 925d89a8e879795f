// Finds an application's HTTP servers, and gives them to the `HttpDrain` of the current run.
import type { Server } from 'node:net';
import type { AppRun } from '../core/app-run.js';
import {
  forcesClose,
  httpServerOf,
  isHttp,
  type ServingApplication,
} from '../nest-compat/application.js';
import { usingInternals } from '../nest-compat/self-check.js';
import { HttpDrain } from './http-drain.js';
import { noteRoutes, onServerOf } from './nest-adapter.js';

/** Returns the run's `HttpDrain`. The first call creates it, which adds it to the run's shutdown. */
const drainOf = (run: AppRun): HttpDrain => run.once(HttpDrain, () => new HttpDrain(run));

/**
 * Starts to watch an application's routes and servers. Call it while the application is being constructed,
 * before it has any route.
 */
export function adoptHttp(app: ServingApplication, currentRun: () => AppRun): void {
  if (!isHttp(app)) return;
  drainOf(currentRun());
  usingInternals(() => noteRoutes(app));
  onServerOf(app, (server) => {
    if (server !== httpServerOf(app)) drainOf(currentRun()).servers.attachExtra(server);
  });
}

/** Attaches Nest's own server to the run's drain. Call it before the application's `init()` or `listen()`. */
export function startHttp(app: ServingApplication, run: AppRun): void {
  const server = httpServerOf(app);
  if (!server) return;
  drainOf(run).forcesClose = forcesClose(app);
  drainOf(run).servers.attach(server);
}

/** The HTTP servers that listen in this run. */
export function serversOf(run: AppRun): Server[] {
  return [...run.apps].some(isHttp) ? drainOf(run).servers.listening : [];
}
