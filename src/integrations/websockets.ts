import type { Server } from 'node:net';
import type { Observable } from 'rxjs';
import { Phase } from '../engine/phase.js';
import { closeListener } from '../http/listener.js';
import type { Host } from '../nest/extension.js';
import type { ServingApplication } from '../nest/internals/application.js';
import { intercept } from '../nest/internals/intercept.js';
import { countBehindInterceptors, type ContextCreator } from '../nest/internals/interceptors.js';
import type { WorkSource } from '../nest/work-source.js';
import { countPromise, countStream, together } from './count.js';
import { integration, type Knows } from './integration.js';
import { Peer, type Wire } from './websocket-peer.js';

type Callback = (...args: unknown[]) => unknown;
type Client = Wire & { readonly conn?: Wire };
type Hook = 'handleConnection' | 'handleDisconnect';
type Gateway = Callback | { [Name in Hook]?: Callback } | undefined;

/** A `ws` server, a socket.io server, or one of its namespaces. */
interface SocketServer {
  readonly _server?: Server;
  readonly httpServer?: Server;
}

interface Adapter {
  readonly httpServersRegistry?: Map<number, Server>;
  create(...args: unknown[]): SocketServer;
  bindMessageHandlers(
    client: Client,
    handlers: { message: unknown; callback: Callback }[],
    transform: (result: unknown) => Observable<unknown>,
  ): unknown;
}

interface Controller {
  readonly contextCreator: ContextCreator;
  subscribeConnectionEvent(gateway: Gateway, event: unknown): void;
  subscribeDisconnectEvent(gateway: Gateway, event: unknown): void;
}

/** Running handlers finish and reply. Then each client is closed in a way that makes it reconnect. */
export const websockets = integration('websockets', '@nestjs/websockets', (host, knows) => ({
  onApplication(app) {
    intercept((app.config ?? app.applicationConfig)!, 'setIoAdapter', (proceed, [ioAdapter]) => {
      proceed(ioAdapter);
      const adapter = ioAdapter as unknown as Adapter;
      if (!knows(adapter, 'create', 'bindMessageHandlers')) return;
      let gateways: Gateways | undefined;
      intercept(adapter, 'create', (create, args) => {
        const server = create(...args);
        (gateways ??= new Gateways(host, knows, app, adapter)).servers.add(server);
        return server;
      });
    });
  },
}));

class Gateways {
  readonly servers = new Set<SocketServer>();
  readonly #peers = new Map<Wire, Peer>();
  readonly #host: Host;
  readonly #source: WorkSource;
  #canClose?: boolean;

  constructor(host: Host, knows: Knows, app: ServingApplication, adapter: Adapter) {
    this.#host = host;
    this.#source = host.addSource({
      name: 'websockets',
      phase: Phase.Intake,
      stop: () => this.#stop(adapter, app.getHttpServer?.()),
    });
    intercept(adapter, 'bindMessageHandlers', (proceed, [client, handlers, transform]) => {
      const wire = client.conn ?? client;
      if (!(this.#canClose ??= knows(wire, 'once', 'close')))
        return proceed(client, handlers, transform);
      const peer = this.#peerOf(wire);
      const counter = together(this.#source, peer.handlers);
      const counted = handlers.map((handler) => ({
        ...handler,
        callback: (...args: unknown[]) =>
          countPromise(counter, String(handler.message), handler.callback(...args)),
      }));
      return proceed(client, counted, (result) =>
        countStream(peer.streams, 'stream', transform(result)),
      );
    });

    const controller = app.socketModule?.webSocketsController as Controller;
    if (!knows(controller, 'subscribeConnectionEvent', 'subscribeDisconnectEvent')) return;
    this.#countHook(controller, 'subscribeConnectionEvent', 'handleConnection');
    this.#countHook(controller, 'subscribeDisconnectEvent', 'handleDisconnect');
    if (!knows(controller.contextCreator?.interceptorsConsumer, 'intercept')) return;
    countBehindInterceptors(controller.contextCreator, (name, result, [client]) => {
      const peer = this.#peers.get((client as Client).conn ?? (client as Client));
      return countPromise(
        peer ? together(this.#source, peer.handlers) : this.#source,
        name,
        result,
      );
    });
  }

  #peerOf(wire: Wire): Peer {
    const known = this.#peers.get(wire);
    if (known) return known;
    const peer = new Peer(wire);
    this.#peers.set(wire, peer);
    void peer.closed.then(() => this.#peers.delete(wire));
    if (this.#host.beginOf(Phase.Intake).aborted) this.#dismiss(peer);
    return peer;
  }

  #dismiss(peer: Peer): void {
    void peer.dismiss(this.#host.settings.timeout / 10).finally(this.#source.begin('client'));
  }

  async #stop(adapter: Adapter, appServer: Server | undefined): Promise<void> {
    for (const peer of this.#peers.values()) this.#dismiss(peer);
    const listeners = new Set(adapter.httpServersRegistry?.values());
    for (const { _server, httpServer } of this.servers) listeners.add((_server ?? httpServer)!);
    await Promise.all(
      [...listeners].filter((server) => server && server !== appServer).map(closeListener),
    );
  }

  /** Nest 12 passes the hook here, and Nest 11 the gateway that has it. */
  #countHook(
    controller: Controller,
    subscribe: Exclude<keyof Controller, 'contextCreator'>,
    hook: Hook,
  ): void {
    intercept(controller, subscribe, (proceed, [gateway, event]) => {
      const handler = typeof gateway === 'function' ? gateway : gateway?.[hook]?.bind(gateway);
      if (!handler) return proceed(gateway, event);
      const counted: Callback = (...args) => countPromise(this.#source, hook, handler(...args));
      proceed(typeof gateway === 'function' ? counted : { [hook]: counted }, event);
    });
  }
}
