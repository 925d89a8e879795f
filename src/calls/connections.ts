// Whatever a database or mail client does, it comes down to a write to a socket and an answer from that
// socket. This file records the last write to each client socket, so that a shutdown can wait for the answer.
//
// It patches `Socket.prototype.connect` and the stream methods `_write`, `_writev`, `push` and `_destroy`, and
// reads a socket's `server`, `_parent` and `_handle`, as they are in Node 20 to 26.
import { AsyncResource } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { ClientHttp2Stream } from 'node:http2';
import { Socket } from 'node:net';
import { systemClock } from '../util/clock.js';
import { mapResult, originalOf, replaceMethod } from '../util/patch.js';
import { QUIET_MS } from './ledger.js';

interface NodeSocket extends Socket {
  /** Set if a server has accepted the socket. */
  readonly server?: object | null;
  /** For a socket that was upgraded to TLS, the plain socket beneath it. */
  readonly _parent?: NodeSocket | null;
  readonly _handle?: { getAsyncId?(): number } | null;
}

/** A wait ends after two polls at most in which nothing has moved, so a longer pause ends a conversation. */
const PAUSE_MS = 2 * QUIET_MS;
/** A poller may use another connection between two polls, as for a heartbeat, but is back well within this time. */
const IDLE_MS = 1000;

/** A socket, or one stream of an HTTP/2 session, with its last write. Connecting counts as a write. */
export class Connection {
  writtenAt = 0;
  /** When the first write after the last answer was made. A request may take several. */
  askedAt = 0;
  /** When the first byte after the last write arrived. */
  answeredAt = 0;
  /** When a byte last moved, in either direction. */
  activeAt = 0;
  /** Whether the last write came just after an answer on any connection. */
  followsAnswer = false;
  /** Since when each write has followed an answer, and the connection has not been idle. */
  talksSince = 0;
  /** The value of `bytesRead()` at the last write. */
  bytesAtWrite = NaN;

  constructor(
    readonly bytesRead: () => number,
    /** The server's host and port, or the path of its Unix socket. */
    readonly address: () => string,
  ) {}

  get hasAnswer(): boolean {
    return this.bytesRead() !== this.bytesAtWrite;
  }
}

/** Tracks the open connections that this process has made. It adds no listener or property to a socket. */
export class ClientConnections {
  /**
   * The time of the last poll, while a wait polls. A write counts as following an answer if no poll lies between the
   * two, even if a blocked event loop has delayed it.
   */
  polledAt = Infinity;
  readonly #open = new Map<object, Connection>();
  /** A client may use a new connection for each query, so the last one that has closed still counts. */
  #lastClosed?: Connection;
  /** When a write on any connection last got its answer. */
  #answeredAt = -Infinity;
  /** Node gives its handles rising async ids, so a handle with a lower id is older than our patches. */
  readonly #firstAsyncId = new AsyncResource('ClientConnections').asyncId();

  private constructor() {
    const after = (method: keyof Socket, callback: (socket: Socket) => void): void =>
      mapResult(Socket.prototype, method, (socket, result) => (callback(socket), result));
    const onWrite = (socket: NodeSocket): unknown => socket.server || this.#noteWrite(socket);
    const onConnect = (socket: unknown, args: unknown[]): void =>
      this.#noteSocket(socket as Socket, args);
    replaceMethod(Socket.prototype, 'connect', (current) => {
      return function (...args) {
        const result = current().apply(this, args);
        return (onConnect(this, args), result);
      };
    });
    after('_write', onWrite);
    after('_writev', onWrite);
    after('_destroy', (socket) => this.#close(socket));
    this.#watchReads(Socket.prototype);
    subscribe('http2.client.stream.created', (message) =>
      this.#noteStream((message as { stream: ClientHttp2Stream }).stream),
    );
  }

  /**
   * Returns the process's one instance, and installs the patches on the first call. Several copies of the
   * library, as Jest loads them, share that instance.
   */
  static watch(): ClientConnections {
    const shared = Symbol.for('nestjs-predestroy.connections');
    return ((Socket as { [shared]?: ClientConnections })[shared] ??= new ClientConnections());
  }

  get all(): Connection[] {
    return [...this.#open.values(), ...(this.#lastClosed ? [this.#lastClosed] : [])];
  }

  /**
   * Call this as the start-up ends. A conversation that is going on is a loop, like a call. On any other
   * connection, whatever arrives before its next write is pushed by the server, as to a subscriber.
   */
  markLoops(): void {
    for (const connection of this.#open.values()) {
      connection.talksSince = -Infinity;
      if (connection.hasAnswer) connection.answeredAt = connection.activeAt = -Infinity;
    }
  }

  #noteWrite(socket: NodeSocket): void {
    const known = this.#open.get(socket);
    if (known) this.#written(known);
    else if (this.#isClient(socket)) this.#noteSocket(socket);
  }

  /** @param target The arguments of `connect()`. */
  #noteSocket(socket: Socket, target?: unknown[]): void {
    // A `connect()` that fails at once, as for lack of file descriptors, has destroyed its socket by now.
    if (!socket.destroyed) this.#add(socket, connectionOf(socket, target));
  }

  #add(channel: object, connection: Connection): void {
    this.#open.set(channel, connection);
    this.#written(connection);
  }

  #written(connection: Connection): void {
    const now = systemClock.now();
    const bytesRead = connection.bytesRead();
    if (bytesRead !== connection.bytesAtWrite) {
      const idleMs = now - connection.activeAt;
      connection.askedAt = now;
      const lastRead = Math.max(connection.activeAt, this.#answeredAt);
      connection.followsAnswer = lastRead >= Math.min(now - PAUSE_MS, this.polledAt);
      if (!connection.followsAnswer || idleMs > IDLE_MS) connection.talksSince = now;
    } else if (now - connection.askedAt > PAUSE_MS) connection.followsAnswer = false;
    connection.bytesAtWrite = bytesRead;
    connection.writtenAt = connection.activeAt = connection.answeredAt = now;
  }

  #watchReads(prototype: Pick<Socket, 'push'>): void {
    mapResult(prototype, 'push', (channel, result) => (this.#read(channel), result));
  }

  #read(channel: object): void {
    const connection = this.#open.get(channel);
    if (!connection) return;
    const now = systemClock.now();
    if (connection.activeAt === connection.writtenAt)
      connection.answeredAt = this.#answeredAt = now;
    connection.activeAt = now;
  }

  #close(channel: object): void {
    const connection = this.#open.get(channel);
    this.#open.delete(channel);
    if (connection?.hasAnswer) this.#lastClosed = connection;
  }

  /**
   * An HTTP/2 session does not write through its socket, and its streams are answered in any order. So each
   * stream counts as a connection of its own, whose answer begins with its headers.
   */
  #noteStream(stream: ClientHttp2Stream): void {
    let hasHeaders = false;
    const address = (): string => String(stream.sentHeaders[':authority']);
    const bytesRead = (): number => Number(hasHeaders || stream.destroyed);
    if (!originalOf(stream.push)) this.#watchReads(Object.getPrototypeOf(stream));
    this.#add(stream, new Connection(bytesRead, address));
    stream.once('response', () => ((hasHeaders = true), this.#read(stream)));
    stream.once('close', () => this.#close(stream));
  }

  /**
   * Whether this process has opened the socket as a client. That is certain if we saw it connect. A socket
   * that is older than our patches is assumed to be a client's, unless a server has accepted it, it is a
   * terminal, or it is not readable, like an output pipe or a child process's input.
   */
  #isClient(socket: NodeSocket): boolean {
    if (socket.server || 'isTTY' in socket) return false;
    if (this.#open.has(socket)) return true;
    if (socket._parent) return this.#isClient(socket._parent);
    return socket.readable && (socket._handle?.getAsyncId?.() ?? Infinity) < this.#firstAsyncId;
  }
}

/** @param target The arguments of `connect()`, unless the socket had connected before we saw it. */
function connectionOf(socket: Socket, target: unknown[] = []): Connection {
  // Only the address is kept, since the options of a TLS socket hold its key.
  const [first, second] = target.flat();
  const given = typeof first === 'object' ? first : { port: first, host: second };
  const { path, port, host } = given as Record<string, unknown>;
  const address = (): string => {
    if (path || port === undefined)
      return String(path ?? `${socket.remoteAddress}:${socket.remotePort}`);
    return Number(port) ? `${typeof host === 'string' ? host : 'localhost'}:${port}` : String(port);
  };
  return new Connection(() => socket.bytesRead, address);
}
