import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface ServerRedis extends RpcServer {
  readonly options?: RpcServer['options'] & { readonly wildcards?: boolean };
  readonly subClient: { unsubscribe(): Promise<unknown>; punsubscribe(): Promise<unknown> };
  readonly pubClient: { ping(): Promise<unknown> };
}

/** The server unsubscribes. Redis confirms that only after the last message that it has sent us. */
export const redis = defineTransport<ServerRedis>(['createRedisClient'], (kit, server) =>
  drainServer(kit, server, {
    name: 'redis',
    members: ['subClient.unsubscribe()', 'subClient.punsubscribe()', 'pubClient.ping()'],
    // With ioredis 5, `unsubscribe()` never resolves while a pattern is subscribed.
    stop: () => server.subClient[server.options?.wildcards ? 'punsubscribe' : 'unsubscribe'](),
    finish: () => server.pubClient.ping(),
  }),
);
