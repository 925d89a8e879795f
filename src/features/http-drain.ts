import type { Server } from 'node:net';
import { Phase } from '../engine/phase.js';
import { isPlainClose, type ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import { isEventStream } from '../http/event-stream.js';
import { Handlers } from '../http/handlers.js';
import { acceptLimit } from '../http/listener.js';
import { ServerDrain } from '../http/server-drain.js';
import { cutStalled } from '../http/stalled.js';
import { onServerAround } from '../http/user-servers.js';
import type { Feature, Host } from '../lifecycle/feature.js';
import { SEQUENCE } from '../lifecycle/sequence.js';
import { BRIEF_CLOSE_MS } from '../lifecycle/sources.js';
import type { ServingApplication } from '../nest-compat/application.js';
import * as adapter from '../nest-compat/http-adapter.js';
import type { Drainable } from '../tracking/activity.js';
import { Source } from '../tracking/source.js';
import { settlesWithin, systemClock } from '../util/clock.js';

const IDLE_GRACE_MS = 500;

/** Drains the application's HTTP servers, and the code that runs for their requests. */
export class HttpDrain implements Feature, Drainable {
  readonly #host: Host;
  readonly #handlers = new Handlers();
  readonly #servers = new ServerDrain(this.#handlers.addOrphan);
  readonly #source: Source = new Source(
    {
      name: 'http',
      phase: Phase.Intake,
      isService: false,
      isListening: () => this.servers().length > 0,
      stop: (reason) => this.#stop(reason),
      finish: () => this.#servers.release(),
      finishStep: () => ({ quiet: true }),
    },
    this,
  );

  /** The requests that were cut after a crash. */
  #stalled: string[] = [];

  constructor(host: Host) {
    this.#host = host;
  }

  get isIdle(): boolean {
    return this.#servers.isIdle && this.#handlers.isIdle;
  }

  async onIdle(): Promise<void> {
    await this.#servers.onIdle();
    await this.#handlers.onIdle();
  }

  names(): string[] {
    return this.#handlers.namesWith(this.#servers.pending().map(({ req }) => req));
  }

  unfinished(): string[] {
    return [...this.#handlers.unfinished(), ...this.#stalled];
  }

  abort(): void {
    this.#servers.cut();
  }

  giveUp(): void {
    this.#handlers.giveUp();
  }

  onApplication(app: ServingApplication): void {
    if (!adapter.isHttp(app)) return;
    this.#host.sources.add(this.#source);
    adapter.countHandlers(app, this.#handlers);
    for (const handler of adapter.requestHandlersOf(app)) {
      onServerAround(handler, (server) => {
        if (server !== adapter.httpServerOf(app)) this.#servers.attachForeign(server);
      });
    }
    adapter.onSecondaryServer(app, (server) => this.#servers.attach(server));
  }

  onStart(app: ServingApplication): void {
    const server = adapter.httpServerOf(app);
    if (!server) return;
    this.#host.sources.add(this.#source);
    adapter.countInterceptedMethods(app, this.#handlers);
    this.#servers.attach(server);
  }

  servers(): Server[] {
    return this.#servers.listening;
  }

  onDelay(reason: ShutdownReason): void {
    this.#servers.announce(this.#idleGrace(reason));
  }

  steps(): Step[] {
    const servers = this.#servers;
    return [
      {
        name: 'upgraded connections',
        ...SEQUENCE.upgradedConnections,
        quiet: true,
        run: () => servers.upgrades.close(),
      },
      { name: 'http servers', ...SEQUENCE.otherServers, quiet: true, run: () => servers.dispose() },
    ];
  }

  onReopen(): void {
    this.#servers.reset();
    this.#handlers.forget();
    this.#stalled = [];
  }

  async #stop(reason: ShutdownReason): Promise<void> {
    const { settings, sources } = this.#host;
    const handlers = this.#handlers;
    handlers.dropOrphansBefore(systemClock.now() - settings.limits.timeout);
    try {
      await this.#servers.stop(this.#idleGrace(reason), acceptLimit(reason, settings.limits));
    } finally {
      this.#endEventStreams();
      if (reason.kind === 'crash') {
        const stopCutting = cutStalled(this.#servers, handlers, (name) => this.#stalled.push(name));
        void this.#servers.onIdle().then(stopCutting);
      }
    }
    if (!sources.isHurried) return;
    // Nest alone waits for open connections, but not for handlers whose clients have left.
    const endsAt = systemClock.now() + BRIEF_CLOSE_MS;
    await this.#servers.onIdle();
    await settlesWithin(handlers.onIdle(), endsAt - systemClock.now());
    this.giveUp();
  }

  /** The reply to a request that was accepted may yet go out on one, as in MCP's HTTP+SSE transport. */
  #endEventStreams(): void {
    const servers = this.#servers;
    if (!servers.pending().some(isEventStream)) return servers.endEventStreams();
    const allClosed = new AbortController();
    void servers.onIdle().then(() => allClosed.abort());
    void this.#host.whileCallsFinish(allClosed.signal).then(() => servers.endEventStreams());
  }

  #idleGrace(reason: ShutdownReason): number {
    return this.#host.settings.given.http?.idleGrace ?? (isPlainClose(reason) ? 0 : IDLE_GRACE_MS);
  }
}
