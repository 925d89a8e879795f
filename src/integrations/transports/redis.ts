import { defineIntegration } from '../integration.js';
import type { Members } from '../members.js';
import {
  drainServer,
  MICROSERVICES,
  RPC_SERVER,
  SERVER,
  type RpcServer,
} from '../microservices.js';

interface ServerRedis extends RpcServer {
  readonly options?: { readonly wildcards?: boolean };
  readonly subClient: { unsubscribe(): Promise<unknown>; punsubscribe(): Promise<unknown> };
  readonly pubClient: { ping(): Promise<unknown> };
}

const MEMBERS: Members<ServerRedis> = { ...SERVER, subClient: 'later', pubClient: 'later' };

/** Redis confirms that we have unsubscribed after the last message that it has sent us. */
export const redis = defineIntegration({
  ...MICROSERVICES,
  setUp(kit) {
    kit.onInstance<ServerRedis>([...RPC_SERVER, 'createRedisClient'], MEMBERS, (server) =>
      drainServer(kit, server, {
        name: 'redis',
        check: () =>
          kit.require(server, {
            ...SERVER,
            subClient: { unsubscribe: 'function', punsubscribe: 'function' },
            pubClient: { ping: 'function' },
          }),
        // With ioredis 5, `unsubscribe()` never resolves while a pattern is subscribed.
        stop: () => server.subClient[server.options?.wildcards ? 'punsubscribe' : 'unsubscribe'](),
        finish: () => server.pubClient.ping(),
      }),
    );
  },
});
