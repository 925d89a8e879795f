import { isPlainClose, type ShutdownReason } from '../engine/reason.js';
import { Phase } from '../engine/phase.js';
import { END_OF_PHASE, Stage, type Step } from '../engine/step.js';
import { Handlers } from '../http/handlers.js';
import { ServerDrain } from '../http/server-drain.js';
import { idleTogether, onAbort } from '../work/activity.js';
import type { Extension, Host } from './extension.js';
import type { ServingApplication } from './internals/application.js';
import {
  countHandlers,
  countInterceptedMethods,
  secondaryServers,
} from './internals/http-adapter.js';
import { intercept } from './internals/intercept.js';

const IDLE_GRACE_MS = 500;

/** Drains the application's HTTP servers, and the code that runs for their requests. */
export class HttpDrain implements Extension {
  readonly #host: Host;
  readonly #servers = new ServerDrain();
  readonly #handlers = new Handlers();
  #isHttp = false;

  constructor(host: Host) {
    this.#host = host;
  }

  get listens(): boolean {
    return this.#servers.isListening;
  }

  onApplication(app: ServingApplication): void {
    if (!app.httpAdapter) return;
    this.#isHttp = true;
    countHandlers(app, this.#handlers);
    let isWatched = false;
    intercept(app, 'init', (proceed) => {
      if (!isWatched) countInterceptedMethods(app, this.#handlers);
      isWatched = true;
      this.#servers.attach(app.getHttpServer!());
      return proceed();
    });
    intercept(app, 'listen', async (proceed, args) => {
      const result = await proceed(...args);
      for (const server of secondaryServers(app)) this.#servers.attach(server);
      return result;
    });
  }

  onDelay(reason: ShutdownReason): void {
    this.#servers.announce(this.#idleGrace(reason));
  }

  steps(): Step[] {
    if (!this.#isHttp) return [];
    const servers = this.#servers;
    const last = { priority: END_OF_PHASE, stage: Stage.Last, quiet: true };
    return [
      {
        name: 'http',
        phase: Phase.Intake,
        priority: 0,
        stage: Stage.Beside,
        run: async ({ signal, reason }) => {
          await servers.stop(this.#idleGrace(reason));
          onAbort(signal, () => servers.cut());
          await idleTogether(() => [servers, this.#handlers]);
          servers.release();
        },
        pending: () => this.#handlers.names(servers.pending()),
        giveUp: () => this.#handlers.forget(),
      },
      // Those that a gateway or a hook has not closed by now.
      {
        name: 'upgraded connections',
        phase: Phase.Intake,
        ...last,
        run: () => servers.upgrades.close(),
      },
      { name: 'http servers', phase: Phase.Close, ...last, run: () => servers.dispose() },
    ];
  }

  #idleGrace(reason: ShutdownReason): number {
    return this.#host.settings.http?.idleGrace ?? (isPlainClose(reason) ? 0 : IDLE_GRACE_MS);
  }
}
