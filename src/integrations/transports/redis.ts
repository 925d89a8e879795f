import { Phase } from '../../engine/phase.js';
import type { Transport } from './transport.js';

interface ServerRedis {
  readonly subClient: { unsubscribe(): Promise<unknown>; punsubscribe(): Promise<unknown> };
  readonly pubClient: { ping(): Promise<unknown> };
}

export const redis: Transport<ServerRedis> = {
  name: 'redis',
  phase: Phase.Announce,
  prepare: (server) => ({
    reliesOn: () => [server.subClient, 'unsubscribe', 'punsubscribe'],
    // Redis answers after the last message that it has sent us.
    stop: () => Promise.all([server.subClient.unsubscribe(), server.subClient.punsubscribe()]),
    finish: () => server.pubClient.ping(),
  }),
};
