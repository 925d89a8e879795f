import { defineIntegration } from '../integration.js';
import type { Members } from '../members.js';
import { Batches, CONSUMER, type Consumer } from '../kafkajs.js';
import {
  drainServer,
  MICROSERVICES,
  RPC_SERVER,
  SERVER,
  type RpcServer,
} from '../microservices.js';

interface ServerKafka extends RpcServer {
  readonly consumer: Consumer;
  /** Subscribes and runs a new consumer. */
  bindEvents(consumer: Consumer): Promise<void>;
}

const MEMBERS: Members<ServerKafka> = { ...SERVER, consumer: 'later', bindEvents: 'function' };

/**
 * The consumer pauses, finishes the message in hand, and only then stops, as a stopped one drops
 * its handler's commit. The producer stays up for replies.
 */
export const kafka = defineIntegration({
  ...MICROSERVICES,
  setUp(kit) {
    kit.onInstance<ServerKafka>([...RPC_SERVER, 'assignReplyPartition'], MEMBERS, (server) => {
      let batches: Batches | undefined;
      drainServer(kit, server, {
        name: 'kafka',
        check: () => kit.require(server.consumer, CONSUMER),
        async stop() {
          await batches?.pause();
          await server.consumer.stop();
        },
      });
      kit.patch(server, 'bindEvents', (proceed, [consumer]) => {
        kit.registry.claim(consumer);
        kit.attempt(() => (batches = new Batches(kit, consumer)));
        return proceed(consumer);
      });
    });
  },
});
