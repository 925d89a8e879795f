import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface ServerNats extends RpcServer {
  readonly subscriptions: readonly { drain(): Promise<void> }[];
  readonly natsClient: { flush(): Promise<void> };
}

/** Draining the whole connection would close it under the replies, so only subscriptions drain. */
export const nats = defineTransport<ServerNats>(
  ['createNatsClient'],
  { subscriptions: 'array', natsClient: 'later' },
  (kit, server) =>
    drainServer(kit, server, {
      name: 'nats',
      check: () => kit.require(server.natsClient, { flush: 'function' }),
      stop: () => Promise.all(server.subscriptions.map((subscription) => subscription.drain())),
      finish: () => server.natsClient.flush(),
    }),
);
