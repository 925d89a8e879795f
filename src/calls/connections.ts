// Whatever a database or mail client does, it comes down to a write to a socket and an answer from that
// socket. This file records the last write to each client socket, so that a shutdown can wait for the answer.
//
// It patches `Socket.prototype.connect` and the stream methods `_write`, `_writev` and `_destroy`, and reads
// a socket's `server`, `_parent` and `_handle`, as they are in Node 20 to 26.
import { AsyncResource } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { ClientHttp2Stream } from 'node:http2';
import { Socket } from 'node:net';
import { mapResult } from '../util/patch.js';

interface NodeSocket extends Socket {
  /** Set if a server has accepted the socket. */
  readonly server?: object | null;
  /** For a socket that was upgraded to TLS, the plain socket beneath it. */
  readonly _parent?: NodeSocket | null;
  readonly _handle?: { getAsyncId?(): number } | null;
}

/** A socket, or what stands for one stream of an HTTP/2 session. */
type Channel = Pick<Socket, 'bytesRead'>;

/** The last write to one socket. Connecting counts as a write, since many servers speak first. */
interface LastWrite {
  /** The write's sequence number among the writes to all sockets. */
  readonly number: number;
  /** The socket's `bytesRead` at the time of the write. Once it has grown, the write counts as answered. */
  readonly bytesRead: number;
}

/** Tracks the open connections that this process has made. It adds no listener or property to a socket. */
export class ClientConnections {
  /** The number of writes to all client sockets so far. */
  writes = 0;
  readonly #lastWrites = new Map<Channel, LastWrite>();
  /** Node gives its handles rising async ids, so a handle with a lower id is older than our patches. */
  readonly #firstAsyncId = new AsyncResource('ClientConnections').asyncId();

  private constructor() {
    const after = (method: keyof Socket, callback: (socket: Socket) => void): void =>
      mapResult(Socket.prototype, method, (socket, result) => (callback(socket), result));
    const onWrite = (socket: NodeSocket): unknown => this.#isClient(socket) && this.#note(socket);
    after('connect', (socket) => this.#note(socket));
    after('_write', onWrite);
    after('_writev', onWrite);
    after('_destroy', (socket) => this.#lastWrites.delete(socket));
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

  /**
   * Reports on the connections that were written to after `this.writes` had the value `writes`.
   *
   * @returns `unanswered` lists the sockets whose last write has no answer. `traffic` is a sum that changes
   * whenever bytes move, and is 0 if nothing has been written since.
   */
  activitySince(writes: number): { unanswered: Channel[]; traffic: number } {
    const unanswered: Channel[] = [];
    let traffic = this.writes - writes;
    for (const [socket, { number, bytesRead }] of this.#lastWrites) {
      if (number <= writes) continue;
      if (socket.bytesRead === bytesRead) unanswered.push(socket);
      traffic += socket.bytesRead;
    }
    return { unanswered, traffic };
  }

  #note(socket: Socket): void {
    // A `connect()` that fails at once, as for lack of file descriptors, has destroyed its socket by now.
    if (socket.destroyed) return;
    this.#lastWrites.set(socket, { number: ++this.writes, bytesRead: socket.bytesRead });
  }

  /**
   * An HTTP/2 session does not write through its socket, and its streams are answered in any order. So each
   * stream counts as a connection of its own, which sees the socket's bytes once its headers have arrived.
   */
  #noteStream(stream: ClientHttp2Stream): void {
    let hasHeaders = false;
    const channel = {
      get bytesRead(): number {
        if (stream.destroyed) return 1;
        return hasHeaders ? stream.session!.socket.bytesRead : 0;
      },
    };
    this.#lastWrites.set(channel, { number: ++this.writes, bytesRead: 0 });
    stream.once('response', () => (hasHeaders = true));
    stream.once('close', () => this.#lastWrites.delete(channel));
  }

  /**
   * Whether this process has opened the socket as a client. That is certain if we saw it connect. A socket
   * that is older than our patches is assumed to be a client's, unless a server has accepted it, it is a
   * terminal, or it is not readable, like an output pipe or a child process's input.
   */
  #isClient(socket: NodeSocket): boolean {
    if (socket.server || 'isTTY' in socket) return false;
    if (this.#lastWrites.has(socket)) return true;
    if (socket._parent) return this.#isClient(socket._parent);
    return socket.readable && (socket._handle?.getAsyncId?.() ?? Infinity) < this.#firstAsyncId;
  }
}
