import { promisify } from 'node:util';
import { Phase } from '../../engine/phase.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface ServerGrpc extends RpcServer {
  /** The server, despite its name. */
  readonly grpcClient: { tryShutdown(done: (error?: Error) => void): void };
}

/** Running calls finish. New ones get UNAVAILABLE, which clients retry elsewhere. */
export const grpc = defineTransport<ServerGrpc>(
  ['loadProto'],
  { grpcClient: 'later' },
  (kit, server) =>
    drainServer(kit, server, {
      name: 'grpc',
      phase: Phase.Intake,
      check: () => kit.require(server.grpcClient, { tryShutdown: 'function' }),
      stop: () => promisify(server.grpcClient.tryShutdown).call(server.grpcClient),
    }),
);
