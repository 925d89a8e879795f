// Finds an application's HTTP servers, and gives them to the `HttpDrain` of the current run.
import type { Server } from 'node:net';
import type { Run } from '../core/run.js';
import {
  forcesClose,
  httpServerOf,
  isHttp,
  type ServingApplication,
} from '../nest-compat/application.js';
import { usingInternals } from '../nest-compat/self-check.js';
import { HttpDrain } from './http-drain.js';
import { noteRoutes, onServerOf } from './nest-adapter.js';

/** The drain of a run. It becomes a step of the shutdown when it is first asked for. */
const drainOf = (run: Run): HttpDrain => run.once(HttpDrain, () => new HttpDrain(run));

/** To be called while an application is being constructed, and so before it has any route. */
export function adoptHttp(app: ServingApplication, currentRun: () => Run): void {
  if (!isHttp(app)) return;
  drainOf(currentRun());
  usingInternals(() => noteRoutes(app));
  onServerOf(app, (server) => {
    if (server !== httpServerOf(app)) drainOf(currentRun()).servers.attachFurther(server);
  });
}

/** To be called before an application's `init()` or `listen()`. */
export function startHttp(app: ServingApplication, run: Run): void {
  const server = httpServerOf(app);
  if (!server) return;
  drainOf(run).forcesClose = forcesClose(app);
  drainOf(run).servers.attach(server);
}

/** The HTTP servers that listen in this run. */
export function serversOf(run: Run): Server[] {
  return [...run.apps].some(isHttp) ? drainOf(run).servers.listening : [];
}
