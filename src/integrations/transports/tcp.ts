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
  /** The underlying `net.Server` or `tls.Server`. */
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

/**
 * The listener closes, but open connections still deliver messages. Their requests are refused with
 * `REFUSAL`, and their events are handled.
 */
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
          // A half-closed socket still delivers the events that its client has already written.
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

    // With `retryAttempts`, Nest would listen again when the server has closed.
    kit.patch(transport, 'getOptionsProp', (proceed, args) =>
      args[1] === 'retryAttempts' && state !== 'open' ? 0 : proceed(...args),
    );
    // `drainServer()` has patched `handleMessage` through the kit, and a second `kit.patch()` would replace
    // that patch. The plain `patch()` has another owner, and so adds a layer.
    patch(transport, 'handleMessage', (proceed, args) =>
      state === 'closed' ? refuseRequest(...args, () => proceed(...args)) : proceed(...args),
    );
  },
);

/** Returns a live map of the server's open sockets, each with a promise that resolves when it has closed. */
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
