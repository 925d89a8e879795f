import { Phase } from '../../engine/phase.js';
import type { Transport } from './transport.js';

interface ServerNats {
  readonly subscriptions: readonly { drain(): Promise<void> }[];
  readonly natsClient: { flush(): Promise<void> };
}

/** Draining the whole connection would close it under the replies, so only subscriptions drain. */
export const nats: Transport<ServerNats> = {
  name: 'nats',
  phase: Phase.Announce,
  prepare: (server) => ({
    reliesOn: () => [Array.isArray(server.subscriptions) && server.natsClient, 'flush'],
    stop: () => Promise.all(server.subscriptions.map((subscription) => subscription.drain())),
    finish: () => server.natsClient.flush(),
  }),
};
