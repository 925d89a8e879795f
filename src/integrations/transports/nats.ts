import { hasMethods } from '../../util/shape.js';
import { ignore } from '../../util/waiters.js';
import { defineIntegration } from '../integration.js';
import type { Members } from '../members.js';
import {
  drainServer,
  MICROSERVICES,
  RPC_SERVER,
  SERVER,
  type RpcServer,
} from '../microservices.js';

interface ServerNats extends RpcServer {
  readonly subscriptions: readonly { drain(): Promise<void> }[];
  readonly natsClient: { flush(): Promise<void> };
  /** With `gracefulShutdown`, Nest 11's `close()` sleeps 10 s here for handlers that we have awaited. */
  waitForGracePeriod?(): unknown;
}

const MEMBERS: Members<ServerNats> = { ...SERVER, subscriptions: 'array', natsClient: 'later' };

/** Draining the whole connection would close it under the replies, so only subscriptions drain. */
export const nats = defineIntegration({
  ...MICROSERVICES,
  setUp(kit) {
    kit.onInstance<ServerNats>([...RPC_SERVER, 'createNatsClient'], MEMBERS, (server) => {
      drainServer(kit, server, {
        name: 'nats',
        check: () => kit.require(server.natsClient, { flush: 'function' }),
        stop: () => Promise.all(server.subscriptions.map((subscription) => subscription.drain())),
        finish: () => server.natsClient.flush(),
      });
      if (hasMethods(server, ['waitForGracePeriod']))
        kit.patch(server, 'waitForGracePeriod', ignore);
    });
  },
});
