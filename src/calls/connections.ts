// Whatever a database or mail client does, it ends as a write to a socket and an answer from it. This
// notes each client socket's last write. It relies on `Socket.prototype.connect`, on the stream methods
// `_write`, `_writev` and `_destroy`, and on a socket's `server`, `_parent` and `_handle`, as in Node 20 to 26.
import { AsyncResource } from 'node:async_hooks';
import { Socket } from 'node:net';
import { mapResult } from '../util/patch.js';

interface NodeSocket extends Socket {
  /** Set if a server has accepted it. */
  readonly server?: object | null;
  /** The plain socket under one that was upgraded to TLS. */
  readonly _parent?: NodeSocket | null;
  readonly _handle?: { getAsyncId?(): number } | null;
}

/** The last write to one socket. To connect counts as one, since many servers speak first. */
interface LastWrite {
  /** Its number among the writes to all sockets. */
  readonly number: number;
  /** The socket's `bytesRead` at that time. Once that has grown, the write has had an answer. */
  readonly bytesRead: number;
}

/** The open connections that this process has made. It adds no listener or property to a socket. */
export class ClientConnections {
  /** How many writes there have been. */
  writes = 0;
  readonly #lastWrites = new Map<Socket, LastWrite>();
  /** Node numbers its handles as it makes them, so those below this are older than the patches. */
  readonly #firstAsyncId = new AsyncResource('ClientConnections').asyncId();

  private constructor() {
    const after = (method: keyof Socket, callback: (socket: Socket) => void): void =>
      mapResult(Socket.prototype, method, (socket, result) => (callback(socket), result));
    const onWrite = (socket: NodeSocket): unknown => this.#isClient(socket) && this.#note(socket);
    after('connect', (socket) => this.#note(socket));
    after('_write', onWrite);
    after('_writev', onWrite);
    after('_destroy', (socket) => this.#lastWrites.delete(socket));
  }

  /** Begins to watch, unless that has begun. All copies of the library, as under Jest, share one. */
  static watch(): ClientConnections {
    const shared = Symbol.for('nestjs-predestroy.connections');
    return ((Socket as { [shared]?: ClientConnections })[shared] ??= new ClientConnections());
  }

  /**
   * Looks at the connections that were written to after the first `writes` writes.
   *
   * @returns Those whose last write has no answer, and a sum that changes whenever bytes move. It
   * is 0 if there has been no such write.
   */
  look(writes: number): { unanswered: Socket[]; traffic: number } {
    const unanswered: Socket[] = [];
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
   * A socket is a client's if it was seen to connect. An older one is taken for a client's unless a
   * server has accepted it, it is a terminal, or it cannot be read, like a pipe for output and a child's input.
   */
  #isClient(socket: NodeSocket): boolean {
    if (socket.server || 'isTTY' in socket) return false;
    if (this.#lastWrites.has(socket)) return true;
    if (socket._parent) return this.#isClient(socket._parent);
    return socket.readable && (socket._handle?.getAsyncId?.() ?? Infinity) < this.#firstAsyncId;
  }
}
