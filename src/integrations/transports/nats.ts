import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface Client {
  subscribe(...args: unknown[]): { drain(): Promise<void> };
  flush(): Promise<void>;
}

interface ServerNats extends RpcServer {
  readonly natsClient: Client;
  /** Subscribes a new client. Nest 10 does not keep the subscriptions. */
  bindEvents(client: Client): void;
}

/** Draining the whole connection would close it under the replies, so only subscriptions drain. */
export const nats = defineTransport<ServerNats>(['createNatsClient'], (kit, server) => {
  let subscriptions: ReturnType<Client['subscribe']>[] = [];
  drainServer(kit, server, {
    name: 'nats',
    members: ['natsClient.flush()'],
    stop: () => Promise.all(subscriptions.map((subscription) => subscription.drain())),
    finish: () => server.natsClient.flush(),
  });
  kit.patch(server, 'bindEvents', (proceed, [client]) => {
    const made: typeof subscriptions = [];
    kit.patch(client, 'subscribe', (subscribe, args) => {
      const subscription = subscribe(...args);
      if (subscriptions !== made) made.push(subscription);
      return subscription;
    });
    proceed(client);
    // Later subscriptions are the application's own, through `unwrap()`.
    subscriptions = made;
  });
});
