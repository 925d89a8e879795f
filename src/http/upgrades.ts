import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { settlesWithin } from '../util/clock.js';
import { ignore } from '../util/waiters.js';

/** How long a client has to close its side of a connection, once we have begun to close ours. */
export const GOODBYE_MS = 1000;

/** A WebSocket close frame with code 1001, "going away". */
const GOING_AWAY = Buffer.from([0x88, 0x02, 0x03, 0xe9]);

/** Tracks the sockets that were upgraded from HTTP to another protocol. Their owners may never close them. */
export class Upgrades {
  readonly #isWebSocket = new Map<Socket, boolean>();

  add(request: IncomingMessage, socket: Socket): void {
    this.#isWebSocket.set(socket, request.headers.upgrade?.toLowerCase() === 'websocket');
    socket.once('close', () => this.#isWebSocket.delete(socket));
  }

  /** Ends every socket, a WebSocket with a close frame. Destroys those that are still open after `GOODBYE_MS`. */
  async close(): Promise<void> {
    for (const [socket, isWebSocket] of this.#isWebSocket) {
      if (!socket.writable) continue;
      if (isWebSocket && socket.bytesWritten > 0) socket.write(GOING_AWAY);
      socket.on('error', ignore).end();
    }
    const open = [...this.#isWebSocket.keys()];
    const closed = open.map((socket) => new Promise((resolve) => socket.once('close', resolve)));
    await settlesWithin(Promise.all(closed), GOODBYE_MS);
    for (const socket of this.#isWebSocket.keys()) socket.destroy();
  }
}
