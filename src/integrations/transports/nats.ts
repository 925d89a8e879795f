import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface Client {
  subscribe(...args: unknown[]): { drain(): Promise<void> };
  flush(): Promise<void>;
}

interface ServerNats extends RpcServer {
  readonly natsClient: Client;
  /** Subscribes a new client to the handlers' subjects. Nest 10 does not keep the subscriptions. */
  bindEvents(client: Client): void;
}

/** Drains only the subscriptions. Draining the whole connection would close it before the replies are sent. */
export const nats = defineTransport<ServerNats>(['createNatsClient'], (kit, server) => {
  let subscriptions: ReturnType<Client['subscribe']>[] = [];
  drainServer(kit, server, {
    name: 'nats',
    members: ['natsClient.flush()'],
    stop: () => Promise.all(subscriptions.map((subscription) => subscription.drain())),
    finish: () => server.natsClient.flush(),
    ping: () => server.natsClient.flush(),
  });
  kit.patch(server, 'bindEvents', (proceed, [client]) => {
    const made: typeof subscriptions = [];
    kit.patch(client, 'subscribe', (subscribe, args) => {
      const subscription = subscribe(...args);
      if (subscriptions !== made) made.push(subscription);
      return subscription;
    });
    proceed(client);
    // This ends the recording. Later subscriptions are the application's own, made through `unwrap()`.
    subscriptions = made;
  });
});
