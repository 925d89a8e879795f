import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface Channel {
  consume(...args: unknown[]): Promise<{ consumerTag: string }>;
  cancel(consumerTag: string): Promise<unknown>;
}

interface ServerRMQ extends RpcServer {
  readonly channel: { sendToQueue(...args: unknown[]): Promise<unknown> };
  /** Runs again after every reconnection. */
  setupChannel(channel: Channel, ...rest: unknown[]): Promise<void>;
}

/** What the broker delivered before the cancel is handled. The channel stays open for acks. */
export const rabbitmq = defineTransport<ServerRMQ>(['setupChannel'], (kit, server) => {
  let cancel: (() => Promise<unknown>) | undefined;
  /** The managed channel of the `listen()` that was stopped. */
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
  });

  kit.patch(server, 'setupChannel', async (proceed, [channel, ...rest]) => {
    if (stopped && stopped === server.channel) return;
    // Nest 11 does not keep the consumer's tag.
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
