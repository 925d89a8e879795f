import type { Server } from 'node:net';
import type { Observable } from 'rxjs';
import { Phase } from '../core/phase.js';
import { SEQUENCE } from '../core/sequence.js';
import type { StopContext } from '../core/source.js';
import { acceptLimit, closeListener } from '../http/listener.js';
import {
  httpServerOf,
  rpcServerOf,
  socketConfigOf,
  type ServingApplication,
} from '../nest-compat/application.js';
import type { InFlight } from '../tracking/in-flight.js';
import { hasMethods } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';
import { countStream } from './streams.js';
import { Peers, type Peer, type Wire } from './websocket-peer.js';

type Callback = (...args: unknown[]) => unknown;

/** A `ws` socket, or a socket of socket.io 4. Only socket.io's has the members that are declared here. */
interface Client extends Wire {
  readonly conn?: Wire;
  /** Calls `ack()` for a packet that asks for one, and then the listeners. */
  onevent?(packet: { readonly data?: readonly unknown[] }): void;
  ack?(id: number): Callback;
}

/** A `ws` server, a socket.io server, or one of its namespaces. */
interface SocketServer {
  readonly _server?: Server;
  readonly httpServer?: Server;
  /** On a namespace: its socket.io server. */
  readonly server?: SocketServer;
  /**
   * On a socket.io server: its namespaces. A namespace's adapter, such as the one for Redis, links it to
   * other replicas.
   */
  readonly _nsps?: ReadonlyMap<string, { readonly adapter: { close(): unknown } }>;
}

/** Nest's WebSocket adapter, which is not the same thing as the adapter of a socket.io namespace. */
interface Adapter {
  readonly httpServersRegistry?: Map<number, Server>;
  create(...args: unknown[]): SocketServer;
  bindMessageHandlers(
    client: Client,
    handlers: { message: unknown; callback: Callback }[],
    transform: (result: unknown) => Observable<unknown>,
  ): unknown;
}

type InterceptMethod = (
  all: unknown[],
  args: [Client],
  gateway: object,
  method: Callback,
  next: Callback,
  type: string,
) => unknown;

/** Nest's `WebSocketsController`, which binds gateways to their servers. */
interface GatewayController {
  readonly contextCreator: { readonly interceptorsConsumer: { intercept: InterceptMethod } };
}

/** Running handlers finish and reply. Then each client is closed in a way that makes it reconnect. */
export const websockets = defineIntegration({
  option: 'websockets',
  package: '@nestjs/websockets',
  versions: '10.4 to 12',
  setUp(kit) {
    // The applications of one testing module share a configuration, and with it an adapter. So this map has,
    // for each configuration, the latest application that uses it.
    const latest = new WeakMap<object, { app: ServingApplication; gateways?: Gateways }>();
    kit.onInstance<ServingApplication>(['useWebSocketAdapter', 'selectContextModule'], (app) => {
      const config = socketConfigOf(app);
      if (!latest.has(config) || !rpcServerOf(app)) latest.set(config, { app });
      kit.patch(config, 'setIoAdapter', (proceed, [adapter]) => {
        proceed(adapter);
        kit.attempt(() =>
          kit.patch(adapter as Adapter, 'create', (create, args) => {
            const server = create(...args);
            const user = latest.get(config)!;
            kit.attempt(() => (user.gateways ??= new Gateways(kit, user.app, adapter)).add(server));
            return server;
          }),
        );
      });
    });
  },
});

/** The gateways of one application, and their clients. */
class Gateways {
  readonly #kit: Kit;
  readonly #adapter: Adapter;
  readonly #appServer: Server | undefined;
  readonly #servers = new Set<SocketServer>();
  readonly #peers: Peers;
  /** For each socket.io client, the events that gateways handle. */
  readonly #handled = new WeakMap<Client, Set<unknown>>();
  readonly #work: InFlight;

  constructor(kit: Kit, app: ServingApplication, adapter: Adapter) {
    this.#kit = kit;
    this.#adapter = adapter;
    this.#appServer = httpServerOf(app);
    this.#work = kit.addSource({
      name: 'websockets',
      phase: Phase.Intake,
      isListening: () => this.#ownListeners().some(({ listening }) => listening),
      stop: (trigger) => this.#stop(trigger),
    }).work;
    this.#peers = new Peers(kit.host.currentRun, this.#work);
    const run = (): Promise<void> => this.#closeAdapters();
    kit.addStep({ name: 'socket.io adapters', ...SEQUENCE.socketAdapters, quiet: true, run });
    this.#watchMessages();
    this.#watchIntercepted(app.socketModule!.webSocketsController as GatewayController);
  }

  add(server: SocketServer): void {
    this.#servers.add(server);
  }

  #watchMessages(): void {
    this.#kit.patch(
      this.#adapter,
      'bindMessageHandlers',
      (proceed, [client, handlers, transform]) => {
        const wire = client.conn ?? client;
        requireMembers(wire, ['once()', 'close()']);
        const peer = this.#peers.of(wire);
        if (hasMethods(client, ['onevent', 'ack'])) this.#watchAcks(client, peer, handlers);
        const watched = handlers.map((handler) => ({
          ...handler,
          callback: (...args: unknown[]) =>
            peer.admit()
              ? this.#watch(String(handler.message), handler.callback(...args), peer)
              : undefined,
        }));
        return proceed(client, watched, (result) =>
          countStream('stream', transform(result), [peer.streams]),
        );
      },
    );
  }

  /**
   * Counts the promise of a handler that runs behind interceptors. They turn the promise into an Observable,
   * which would otherwise get only the brief time that a stream gets.
   */
  #watchIntercepted({ contextCreator }: GatewayController): void {
    this.#kit.patch(contextCreator.interceptorsConsumer, 'intercept', (proceed, given) => {
      const [interceptors, args, gateway, method, next, type] = given;
      if (interceptors.length === 0) return proceed(...given);
      const peer = this.#peers.find(args[0].conn ?? args[0]);
      const watched = (): unknown => this.#watch(method.name, next(), peer);
      return proceed(interceptors, args, gateway, method, watched, type);
    });
  }

  #watch<T>(name: string, result: T, peer?: Peer): T {
    peer?.handlers.watch(name, result);
    return this.#work.watch(name, result);
  }

  /**
   * Counts the socket.io events that no gateway handles, and whose listeners were therefore bound by hand.
   * Such an event counts until its `ack` callback is called or garbage-collected.
   */
  #watchAcks(client: Client, peer: Peer, handlers: readonly { message: unknown }[]): void {
    const handled = this.#handled.get(client) ?? new Set();
    for (const { message } of handlers) handled.add(message);
    this.#handled.set(client, handled);
    let event: unknown;
    this.#kit.patch(client, 'onevent', (proceed, [packet]) => {
      event = packet.data?.[0];
      if (peer.admit()) proceed(packet);
    });
    this.#kit.patch(client, 'ack', (proceed, args) => {
      const ack = proceed(...args);
      if (handled.has(event)) return ack;
      const call = peer.handlers.enter('ack', undefined);
      return (...reply) => (peer.handlers.leave(call), ack(...reply));
    });
  }

  /** The servers of gateways that have a port of their own. */
  #ownListeners(): Server[] {
    const listeners = new Set(this.#adapter.httpServersRegistry?.values());
    for (const { _server, httpServer } of this.#servers) listeners.add((_server ?? httpServer)!);
    return [...listeners].filter((server) => server && server !== this.#appServer);
  }

  /**
   * Closes the adapters of socket.io's namespaces early. Nest closes a socket.io server after
   * `onModuleDestroy`, and by then a provider may have quit the Redis clients that the adapters need to
   * unsubscribe. A closed adapter still publishes what a hook emits.
   */
  async #closeAdapters(): Promise<void> {
    const all = [...this.#servers].map((one) => (one.server ?? one)._nsps?.values() ?? []);
    for (const { adapter } of new Set(all.flatMap((namespaces) => [...namespaces]))) {
      await adapter.close();
      this.#kit.patch(adapter, 'close', ignore);
    }
  }

  async #stop(trigger: StopContext): Promise<void> {
    this.#peers.dismissAll(trigger);
    const acceptMs = acceptLimit(trigger.reason, this.#kit.host.settings.limits);
    await Promise.all(this.#ownListeners().map((server) => closeListener(server, acceptMs)));
  }
}
