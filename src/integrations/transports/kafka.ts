import { BatchTracker, type Consumer } from '../kafkajs.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface ServerKafka extends RpcServer {
  readonly consumer: Consumer;
  /** Subscribes and runs a new consumer. */
  bindEvents(consumer: Consumer): Promise<void>;
}

/**
 * The consumer pauses, finishes the message that it is handling, and only then stops, because a stopped
 * consumer drops its handler's commit. The producer stays connected for replies.
 */
export const kafka = defineTransport<ServerKafka>(['assignReplyPartition'], (kit, server) => {
  let batches: BatchTracker | undefined;
  drainServer(kit, server, {
    name: 'kafka',
    members: ['consumer.stop()'],
    async stop() {
      await batches?.pause();
      await server.consumer.stop();
    },
  });
  kit.patch(server, 'bindEvents', (proceed, [consumer]) => {
    kit.host.registry.claim(consumer);
    kit.attempt(() => (batches = new BatchTracker(kit, consumer)));
    return proceed(consumer);
  });
});
