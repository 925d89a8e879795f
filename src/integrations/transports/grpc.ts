import { promisify } from 'node:util';
import { Phase } from '../../engine/phase.js';
import { defineIntegration } from '../integration.js';
import type { Members } from '../members.js';
import {
  drainServer,
  MICROSERVICES,
  RPC_SERVER,
  SERVER,
  type RpcServer,
} from '../microservices.js';

interface ServerGrpc extends RpcServer {
  /** The server, despite its name. */
  readonly grpcClient: { tryShutdown(done: (error?: Error) => void): void };
}

const MEMBERS: Members<ServerGrpc> = { ...SERVER, grpcClient: 'later' };

/** Running calls finish. New ones get UNAVAILABLE, which clients retry elsewhere. */
export const grpc = defineIntegration({
  ...MICROSERVICES,
  setUp(kit) {
    kit.onInstance<ServerGrpc>([...RPC_SERVER, 'loadProto'], MEMBERS, (server) =>
      drainServer(kit, server, {
        name: 'grpc',
        phase: Phase.Intake,
        check: () => kit.require(server.grpcClient, { tryShutdown: 'function' }),
        stop: () => promisify(server.grpcClient.tryShutdown).call(server.grpcClient),
      }),
    );
  },
});
