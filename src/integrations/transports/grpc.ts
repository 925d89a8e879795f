import { promisify } from 'node:util';
import { Phase } from '../../core/phase.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface ServerGrpc extends RpcServer {
  /** Despite its name, this is the gRPC server. */
  readonly grpcClient: { tryShutdown(done: (error?: Error) => void): void; forceShutdown(): void };
}

const UNAVAILABLE = 14;

/** Running calls finish. New ones get UNAVAILABLE, which clients retry elsewhere. */
export const grpc = defineTransport<ServerGrpc>(['loadProto'], (kit, server) =>
  drainServer(kit, server, {
    name: 'grpc',
    phase: Phase.Intake,
    members: ['grpcClient.tryShutdown()', 'grpcClient.forceShutdown()'],
    stop: () => promisify(server.grpcClient.tryShutdown).call(server.grpcClient),
    // With `gracefulShutdown`, Nest 11 would wait without limit for the calls that are left.
    finish: () => server.grpcClient.forceShutdown(),
    streamError: { code: UNAVAILABLE },
  }),
);
