import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerResponse, ServerHttp2Session } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { ListenerCall } from '../process/listener-calls.js';
import { patch, replaceMethod, type Method } from '../util/patch.js';
import { ignore, Waiters } from '../util/waiters.js';
import type { Connection } from './connection.js';
import { Http1Connection } from './http1-connection.js';
import { Http2Connection } from './http2-connection.js';
import { closeListener } from './listener.js';
import { noteOf } from './orphans.js';
import { isEventStream, type Request, type Response } from './responses.js';
import { Upgrades } from './upgrades.js';

/** May answer a request in place of the application. Returns whether it has done so. */
type Intercept = (request: Request, response: Response) => boolean;

/**
 * For each server, the drain that receives its events. A server may listen again after a shutdown, and the
 * drain of the next run then takes over.
 */
const drains = new WeakMap<Server, ServerDrain>();

/**
 * Drains HTTP, HTTPS and HTTP/2 servers without cutting a request that was already sent. An instance serves
 * one shutdown. It sees connections and requests by wrapping each server's `emit()`.
 *
 * From `stop()` until `releaseCloseEvents()`, it holds back the servers' `close` events.
 */
export class ServerDrain {
  readonly upgrades = new Upgrades();
  /** Is called when any code calls a server's `close()`. */
  onClose = ignore;
  readonly #servers = new Set<Server>();
  readonly #connections = new Map<Socket, Connection>();
  readonly #sessions = new WeakMap<object, Http2Connection>();
  readonly #idle = new Waiters();
  /** Set once the shutdown has been announced. */
  #idleGrace?: number;
  #isStopped = false;
  #endsEventStreams = false;
  /** Set while `close` events are held back: the number of `close` listeners that each server had at `stop()`. */
  #closeListenerCounts?: Map<Server, number>;
  /** Servers whose `close` event was held back, and has not been emitted since. */
  readonly #owedClose = new Set<Server>();
  /** Servers for whose `close` event a signal or crash listener is waiting. */
  readonly #closeAwaited = new WeakSet<Server>();
  /** The socket of the latest connection. */
  #newestSocket?: WeakRef<Socket>;

  /** @param onOrphan Is given each response whose client leaves before it has ended. */
  constructor(
    private readonly onOrphan: (response: Response) => void,
    private readonly intercept: Intercept,
  ) {}

  get listening(): Server[] {
    return [...this.#servers].filter((server) => server.listening);
  }

  get isIdle(): boolean {
    return this.#connections.size === 0;
  }

  /** Whether a connection is left that has anything but event streams which have not been told to end. */
  get isBusy(): boolean {
    for (const connection of this.#connections.values()) {
      const responses = this.#endsEventStreams ? [] : connection.pending();
      if (responses.length === 0 || !responses.every(isEventStream)) return true;
    }
    return false;
  }

  /** Whether a signal or crash listener is waiting for a server to close. */
  get isCloseAwaited(): boolean {
    return [...this.#servers].some((server) => this.#closeAwaited.has(server));
  }

  /** Starts to watch a server, which must not have a connection yet. No request gets a listener from this. */
  attach(server: Server): void {
    const isNew = !drains.has(server);
    this.#servers.add(server);
    drains.set(server, this);
    this.#followClose(server);
    if (!isNew) return;
    replaceMethod(server, 'emit', (current) => (...args) => {
      const emit = current();
      return drains.get(server)!.#shouldEmit(server, emit, args) ? emit.apply(server, args) : true;
    });
  }

  /** Attaches a server other than Nest's own, and forgets it when it has closed. */
  attachExtra(server: Server): void {
    if (this.#servers.has(server)) return;
    this.attach(server);
    server.once('close', () => this.#servers.delete(server));
  }

  /** From now on each response tells its client to use another connection next time. */
  announce(idleGrace: number): void {
    if (this.#idleGrace !== undefined) return;
    this.#idleGrace = idleGrace;
    for (const connection of this.#connections.values()) connection.announce(idleGrace);
  }

  /** Closes the listeners, and then each connection once it is done. `onIdle()` tells when all have closed. */
  async stop(idleGrace: number, acceptMs: number): Promise<void> {
    this.#closeListenerCounts = new Map(
      [...this.#servers].map((server) => [server, server.listenerCount('close')]),
    );
    try {
      await Promise.all([...this.#servers].map((server) => closeListener(server, acceptMs)));
    } finally {
      this.announce(idleGrace);
      this.#isStopped = true;
      for (const connection of this.#connections.values()) connection.drain();
    }
  }

  /** After `stop()`: ends the event streams, which would keep their connections open for ever. */
  endEventStreams(): void {
    this.#endsEventStreams = true;
    for (const connection of this.#connections.values()) connection.endEventStreams();
  }

  /** Cuts all connections that are left, or only some. */
  cut(only: (connection: Connection) => boolean = () => true): void {
    for (const [socket, connection] of this.#connections) if (only(connection)) socket.destroy();
  }

  /**
   * Stops holding back `close` events. From now on, a server emits `close` when its `close()` is called. A
   * server whose `close` event other code began to wait for in the meantime is closed again here, so that it
   * emits the event.
   */
  releaseCloseEvents(): void {
    const counts = this.#closeListenerCounts;
    this.#closeListenerCounts = undefined;
    for (const [server, count] of counts ?? []) {
      const isAwaited = this.#closeAwaited.delete(server) && this.#owedClose.has(server);
      if (isAwaited || server.listenerCount('close') > count) server.close();
    }
  }

  /**
   * Calls `close()` on the servers that nobody else has closed, so that they emit the event that was held
   * back.
   */
  dispose(): void {
    for (const server of this.#owedClose) server.close();
  }

  onIdle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : this.#idle.wait();
  }

  /** The responses that would be cut now. */
  pending(): Response[] {
    return [...this.#connections.values()].flatMap((connection) => connection.pending());
  }

  /**
   * Keeps the async context of a signal or crash listener that calls `server.close(callback)`. What the
   * callback does, such as an exit, is then still attributed to that listener.
   */
  #followClose(server: Server): void {
    const close = (proceed: Server['close'], [callback]: Parameters<Server['close']>): Server => {
      this.onClose();
      if (typeof callback !== 'function' || !ListenerCall.current) return proceed(callback);
      this.#closeAwaited.add(server);
      return proceed(AsyncResource.bind(callback));
    };
    patch(server, 'close', close, drains);
  }

  /** Records an event of a server, and returns whether the server's listeners should get it now. */
  #shouldEmit(server: Server, emit: Method, args: unknown[]): boolean {
    switch (args[0]) {
      case 'request':
      case 'checkContinue':
      case 'checkExpectation':
        return this.#admit(server, emit, args);
      case 'connection':
      case 'secureConnection':
        this.#newestSocket = new WeakRef(args[1] as Socket);
        // A TLS socket takes over from the plain one beneath it.
        this.#remove((args[1] as { _parent?: Socket })._parent);
        this.#add(new Http1Connection(args[1] as Socket, this.onOrphan));
        break;
      case 'session':
        // Node creates an HTTP/2 session while it emits the socket's event, so the session is the newest
        // socket's.
        this.#addSession(this.#newestSocket!.deref()!, args[1] as ServerHttp2Session);
        break;
      case 'upgrade':
      case 'connect':
        // An HTTP/2 `connect` event has a response in place of a socket, and does not take the socket over.
        if (args[3] === undefined) break;
        this.upgrades.add(args[1] as IncomingMessage, args[2] as Socket);
        this.#remove(args[2] as Socket);
        break;
      case 'close':
        // Hold the event back, because its listeners close things that are still needed, such as Fastify's
        // second server.
        if (this.#closeListenerCounts && this.#owedClose.add(server)) return false;
        this.#owedClose.delete(server);
    }
    return true;
  }

  /** Whether the request of this event may run now. */
  #admit(server: Server, emit: Method, args: unknown[]): boolean {
    const request = args[1] as Request;
    const response = args[2] as Response;
    noteOf(response);
    let isAdmitted: boolean | undefined;
    if (request.httpVersionMajor === 2 && 'stream' in request) {
      const later = (): unknown => this.intercept(request, response) || emit.apply(server, args);
      const connection = this.#sessions.get(request.stream.session!);
      isAdmitted = connection?.admit(response as Http2ServerResponse, later);
    } else {
      const connection = this.#connections.get(request.socket) as Http1Connection | undefined;
      isAdmitted = connection?.admit(response as ServerResponse);
    }
    return isAdmitted !== false && !this.intercept(request, response);
  }

  #addSession(socket: Socket, session: ServerHttp2Session): void {
    const connection = new Http2Connection(socket, session, this.onOrphan);
    this.#sessions.set(session, connection);
    this.#add(connection);
  }

  #add(connection: Connection): void {
    const { socket } = connection;
    const replaced = this.#connections.get(socket);
    if (replaced) replaced.release();
    else socket.once('close', () => this.#remove(socket));
    this.#connections.set(socket, connection);
    if (this.#idleGrace !== undefined) connection.announce(this.#idleGrace);
    if (this.#isStopped) connection.drain();
    if (this.#endsEventStreams) connection.endEventStreams();
  }

  #remove(socket: Socket | undefined): void {
    if (!socket) return;
    this.#connections.get(socket)?.release();
    this.#connections.delete(socket);
    if (this.isIdle) this.#idle.wake();
  }
}
