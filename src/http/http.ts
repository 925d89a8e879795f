import type { Server } from 'node:net';
import type { Run } from '../core/run.js';
import type { Settings } from '../core/settings.js';
import { answerReadinessProbe } from '../health/readiness-route.js';
import {
  forcesClose,
  httpServerOf,
  isHttp,
  type ServingApplication,
} from '../nest-compat/application.js';
import { usingInternals } from '../nest-compat/self-check.js';
import { Handlers } from './handlers.js';
import { HttpDrain } from './http-drain.js';
import {
  countHandlers,
  countInterceptedMethods,
  onSecondaryServer,
  requestHandlersOf,
} from './nest-adapter.js';
import { ServerDrain } from './server-drain.js';
import { onUserServer } from './user-servers.js';

/** Finds an application's HTTP servers and counts their handlers, for the `HttpDrain` of each run. */
export class Http {
  readonly #settings: Settings;
  readonly #currentRun: () => Run;
  readonly #handlers = new Handlers();
  readonly #drains = new WeakMap<Server, ServerDrain>();

  constructor(settings: Settings, currentRun: () => Run) {
    this.#settings = settings;
    this.#currentRun = currentRun;
  }

  /** Those that listen. */
  get servers(): Server[] {
    return this.#drain.servers.listening;
  }

  /** While the application is being constructed, and so before it has any route or middleware. */
  adopt(app: ServingApplication): void {
    if (!isHttp(app)) return;
    this.#drain.addToRun();
    usingInternals(() => countHandlers(app, this.#handlers));
    for (const handler of requestHandlersOf(app)) {
      onUserServer(handler, (server) => {
        if (server !== httpServerOf(app)) this.#drain.servers.attachUserServer(server);
      });
    }
    onSecondaryServer(app, (server) => this.#drain.servers.attach(server));
  }

  /** Before its `init()` or `listen()`. */
  start(app: ServingApplication): void {
    const server = httpServerOf(app);
    if (!server) return;
    this.#drain.addToRun();
    this.#drain.forcesClose = forcesClose(app);
    usingInternals(() => countInterceptedMethods(app, this.#handlers));
    this.#drain.servers.attach(server);
  }

  get #drain(): HttpDrain {
    const run = this.#currentRun();
    return run.once(this, () => {
      const servers = new ServerDrain(this.#handlers.addOrphan, this.#drains, (request, response) =>
        answerReadinessProbe(run, request, response),
      );
      return new HttpDrain(servers, this.#handlers, this.#settings, run);
    });
  }
}
