import type { Server, Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { Phase } from '../../core/phase.js';
import { acceptLimit, closeListener } from '../../http/listener.js';
import { GOODBYE_MS } from '../../http/upgrades.js';
import { idleTogether } from '../../tracking/activity.js';
import { settlesWithin } from '../../util/clock.js';
import { patch } from '../../util/patch.js';
import { requireMembers } from '../members.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface JsonSocket {
  readonly netSocket: Socket;
  sendMessage(packet: unknown): void;
}

interface ServerTCP extends RpcServer {
  /** A server of Node's. */
  readonly server: Server;
  readonly serializer: { serialize(packet: unknown): unknown };
  readonly deserializer: { deserialize(raw: unknown): Promise<{ id?: unknown }> };
  handleMessage(socket: JsonSocket, raw: unknown): Promise<unknown>;
  getOptionsProp(options: unknown, key: string, ...rest: unknown[]): unknown;
}

const REFUSAL = {
  status: 'error',
  code: 'SHUTTING_DOWN',
  message: 'This replica is shutting down, and has not handled the request. Try another replica.',
};

/** Open connections still deliver: their requests are refused, and their events are handled. */
export const tcp = defineTransport<ServerTCP>(
  ['bindHandler', 'getSocketInstance'],
  (kit, transport) => {
    requireMembers(transport, ['serializer.serialize()', 'deserializer.deserialize()']);
    const { server } = transport;
    const sockets = openSocketsOf(server);
    let state: 'open' | 'closing' | 'closed' = 'open';

    const { requests } = drainServer(kit, transport, {
      name: 'tcp',
      phase: Phase.Intake,
      onListening: () => void (state = 'open'),
      async stop({ reason }) {
        state = 'closing';
        try {
          await closeListener(server, acceptLimit(reason, kit.host.settings.limits));
        } finally {
          state = 'closed';
          await idleTogether(() => [requests]);
          // Half-closed, a socket still brings the events that its client has already written.
          for (const socket of sockets.keys()) socket.end();
          await settlesWithin(Promise.all(sockets.values()), GOODBYE_MS);
        }
      },
    });

    async function refuseRequest(
      socket: JsonSocket,
      raw: unknown,
      handle: () => unknown,
    ): Promise<unknown> {
      const { id } = await transport.deserializer.deserialize(raw);
      if (id === undefined) return handle();
      if (!socket.netSocket.writable) return;
      socket.sendMessage(transport.serializer.serialize({ id, err: REFUSAL, isDisposed: true }));
    }

    // With `retryAttempts`, Nest listens again when the server has closed.
    kit.patch(transport, 'getOptionsProp', (proceed, args) =>
      args[1] === 'retryAttempts' && state !== 'open' ? 0 : proceed(...args),
    );
    // This layer has an owner of its own, so that it does not replace the one that counts.
    patch(transport, 'handleMessage', (proceed, args) =>
      state === 'closed' ? refuseRequest(...args, () => proceed(...args)) : proceed(...args),
    );
  },
);

/** Each with a promise of its end. */
function openSocketsOf(server: Server): ReadonlyMap<Socket, Promise<void>> {
  const sockets = new Map<Socket, Promise<void>>();
  server.on(server instanceof TlsServer ? 'secureConnection' : 'connection', (socket: Socket) => {
    const closed = new Promise((resolve) => socket.once('close', resolve));
    sockets.set(
      socket,
      closed.then(() => void sockets.delete(socket)),
    );
  });
  return sockets;
}
