import type { Server } from 'node:net';
import { Handlers } from '../../http/handlers.js';
import { ServerDrain } from '../../http/server-drain.js';
import { onUserServer } from '../../http/user-servers.js';
import type { Run } from '../../lifecycle/run.js';
import type { Settings } from '../../lifecycle/settings.js';
import type { ServingApplication } from '../../nest-compat/application.js';
import * as adapter from '../../nest-compat/http-adapter.js';
import { usingInternals } from '../../nest-compat/self-check.js';
import { answerReadinessProbe } from '../health/readiness-route.js';
import { HttpDrain, type HttpRun } from './http-drain.js';

type CurrentRun = () => HttpRun & Pick<Run, 'once' | 'shutdown' | 'state' | 'settings'>;

/** Finds an application's HTTP servers and counts their handlers, for the `HttpDrain` of each run. */
export class Http {
  readonly #settings: Settings;
  readonly #currentRun: CurrentRun;
  readonly #handlers = new Handlers();
  readonly #drains = new WeakMap<Server, ServerDrain>();

  constructor(settings: Settings, currentRun: CurrentRun) {
    this.#settings = settings;
    this.#currentRun = currentRun;
  }

  /** Those that listen. */
  get servers(): Server[] {
    return this.#drain.servers.listening;
  }

  /** While the application is being constructed, and so before it has any route or middleware. */
  adopt(app: ServingApplication): void {
    if (!adapter.isHttp(app)) return;
    this.#drain.addToRun();
    usingInternals(() => adapter.countHandlers(app, this.#handlers));
    for (const handler of adapter.requestHandlersOf(app)) {
      onUserServer(handler, (server) => {
        if (server !== adapter.httpServerOf(app)) this.#drain.servers.attachUserServer(server);
      });
    }
    adapter.onSecondaryServer(app, (server) => this.#drain.servers.attach(server));
  }

  /** Before its `init()` or `listen()`. */
  start(app: ServingApplication): void {
    const server = adapter.httpServerOf(app);
    if (!server) return;
    this.#drain.addToRun();
    this.#drain.forcesClose = adapter.forcesClose(app);
    usingInternals(() => adapter.countInterceptedMethods(app, this.#handlers));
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
