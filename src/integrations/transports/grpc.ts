import { promisify } from 'node:util';
import { Phase } from '../../engine/phase.js';
import type { Transport } from './transport.js';

interface ServerGrpc {
  /** The server, despite its name. */
  readonly grpcClient: { tryShutdown(done: (error?: Error) => void): void };
}

/** Running calls finish. New ones get UNAVAILABLE, which clients retry elsewhere. */
export const grpc: Transport<ServerGrpc> = {
  name: 'grpc',
  phase: Phase.Intake,
  prepare: (server) => ({
    reliesOn: () => [server.grpcClient, 'tryShutdown'],
    stop: () => promisify(server.grpcClient.tryShutdown).call(server.grpcClient),
  }),
};
