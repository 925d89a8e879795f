import { Server, type Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { settlesWithin } from '../../engine/clock.js';
import { Phase } from '../../engine/phase.js';
import { closeListener } from '../../http/listener.js';
import { GOODBYE_MS } from '../../http/upgrades.js';
import { intercept } from '../../nest/internals/intercept.js';
import { idleTogether, ignore } from '../../work/activity.js';
import type { Transport } from './transport.js';

interface JsonSocket {
  readonly netSocket: Socket;
  sendMessage(packet: unknown): void;
}

interface ServerTCP {
  readonly server?: Server;
  readonly serializer: { serialize(packet: unknown): unknown };
  readonly deserializer: { deserialize(raw: unknown): Promise<{ id?: unknown }> };
  handleMessage(socket: JsonSocket, raw: unknown): Promise<unknown>;
  handleClose(): unknown;
}

const REFUSAL = {
  status: 'error',
  code: 'SHUTTING_DOWN',
  message: 'This replica is shutting down, and has not handled the request. Try another replica.',
};

/** Open connections still deliver: their requests are refused, and their events are handled. */
export const tcp: Transport<ServerTCP> = {
  name: 'tcp',
  phase: Phase.Intake,
  prepare(transport, { requests }) {
    const { server } = transport;
    const sockets = new Map<Socket, Promise<void>>();
    server?.on(
      server instanceof TlsServer ? 'secureConnection' : 'connection',
      (socket: Socket) => {
        const closed = new Promise((resolve) => socket.once('close', resolve));
        sockets.set(
          socket,
          closed.then(() => void sockets.delete(socket)),
        );
      },
    );

    function refuseRequests(): void {
      intercept(transport, 'handleMessage', async (proceed, [socket, raw]) => {
        const { id } = await transport.deserializer.deserialize(raw);
        if (id === undefined) return proceed(socket, raw);
        if (!socket.netSocket.writable) return;
        socket.sendMessage(transport.serializer.serialize({ id, err: REFUSAL, isDisposed: true }));
      });
    }

    return {
      reliesOn: () => [server instanceof Server && transport, 'handleMessage', 'handleClose'],
      async stop() {
        // With `retryAttempts` it would listen again.
        transport.handleClose = ignore;
        await closeListener(server!);
        refuseRequests();
        await idleTogether(() => [requests]);
        // Half-closed, a socket still brings the events that its client has already written.
        for (const socket of sockets.keys()) socket.end();
        await settlesWithin(Promise.all(sockets.values()), GOODBYE_MS);
      },
    };
  },
};
