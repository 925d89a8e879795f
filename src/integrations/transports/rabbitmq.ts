import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface Channel {
  consume(...args: unknown[]): Promise<{ consumerTag: string }>;
  cancel(consumerTag: string): Promise<unknown>;
}

interface ServerRMQ extends RpcServer {
  readonly channel: { sendToQueue(...args: unknown[]): Promise<unknown> };
  /** Sets up the queue and its consumer. It runs again after every reconnection. */
  setupChannel(channel: Channel, ...rest: unknown[]): Promise<void>;
}

/**
 * The consumer is cancelled, and the messages that the broker delivered before that are handled. The channel
 * stays open for acks.
 */
export const rabbitmq = defineTransport<ServerRMQ>(['setupChannel'], (kit, server) => {
  let cancel: (() => Promise<unknown>) | undefined;
  /**
   * The server's `channel` when it was stopped. A reconnection must not consume on that channel again, but a
   * later `listen()` has a new one.
   */
  let stopped: object | undefined;
  const { work } = drainServer(kit, server, {
    name: 'rabbitmq',
    members: ['channel.sendToQueue()'],
    stop() {
      stopped = server.channel;
      // Nest does not wait for the broker to confirm a reply.
      kit.patch(server.channel, 'sendToQueue', (proceed, args) =>
        work.watch('reply', proceed(...args)),
      );
      return cancel?.();
    },
    // The broker confirms a cancel even for a tag that no longer exists.
    ping: () => cancel?.(),
  });

  kit.patch(server, 'setupChannel', async (proceed, [channel, ...rest]) => {
    if (stopped && stopped === server.channel) return;
    // Nest 11 does not keep the consumer's tag, which `cancel()` needs.
    kit.attempt(() =>
      kit.patch(channel, 'consume', (consume, args) => {
        const consuming = consume(...args);
        cancel = async () => channel.cancel((await consuming).consumerTag);
        return consuming;
      }),
    );
    await proceed(channel, ...rest);
  });
});
