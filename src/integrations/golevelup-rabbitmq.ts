import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration } from './integration.js';
import type { Members } from './members.js';

/** Of amqplib. */
interface Channel {
  /** Calls a consumer, and gives its result. */
  dispatchMessage(...args: unknown[]): unknown;
}

interface Subscription {
  readonly consumerTag: string;
  readonly channel: Channel;
  readonly msgOptions?: { readonly queue?: string };
}

interface AmqpConnection {
  readonly consumerTags: readonly string[];
  /** The handlers that are running, each with its ack. Before it came in version 5, consumers returned that promise. */
  readonly outstandingMessageProcessing?: ReadonlySet<Promise<unknown>>;
  getConsumer(tag: string): Subscription;
  cancelConsumer(tag: string): Promise<void>;
  /** These two are called before and after each subscription, and again after a reconnection. */
  setupQueue(options: unknown, channel: Channel): Promise<unknown>;
  registerConsumerForQueue(subscription: Subscription): void;
}

const CONNECTION: Members<AmqpConnection> = {
  consumerTags: 'array',
  getConsumer: 'function',
  cancelConsumer: 'function',
  setupQueue: 'function',
  registerConsumerForQueue: 'function',
};

/** Subscriptions are cancelled at the trigger. The connection stays open for acks and for publishing. */
export const golevelupRabbitmq = defineIntegration({
  option: 'golevelupRabbitmq',
  package: '@golevelup/nestjs-rabbitmq',
  versions: '4.0 to 9.3',
  setUp(kit) {
    const shape = ['createSubscriber', 'setupSubscriberChannel'];
    kit.onHeld<AmqpConnection>(shape, CONNECTION, (connection) => {
      const { outstandingMessageProcessing: handlers } = connection;
      const subscriptions = (): Subscription[] =>
        connection.consumerTags.map((tag) => connection.getConsumer(tag));
      // It keeps the tags of channels that have closed, and whose consumers have gone with them.
      const cancel = (tag: string): Promise<void> => connection.cancelConsumer(tag).catch(ignore);
      const subscribed = kit.lazySource({
        get name() {
          const queues = subscriptions().map((one) => one.msgOptions?.queue || one.consumerTag);
          return `rabbitmq ${listNames(new Set(queues))}`;
        },
        async stop() {
          const work = subscribed();
          await Promise.all(connection.consumerTags.map(cancel));
          for (const handler of handlers ?? []) work.watch('message', handler);
        },
      });

      if (connection.consumerTags.length > 0) subscribed();
      if (!handlers) {
        const countMessages = (channel: Channel): void =>
          kit.patch(channel, 'dispatchMessage', (proceed, args) =>
            subscribed().watch('message', proceed(...args)),
          );
        for (const { channel } of subscriptions()) countMessages(channel);
        kit.patch(connection, 'setupQueue', (proceed, args) => {
          countMessages(args[1]);
          return proceed(...args);
        });
      }
      kit.patch(connection, 'registerConsumerForQueue', (proceed, [subscription]) => {
        proceed(subscription);
        subscribed();
        if (kit.isStopping) void cancel(subscription.consumerTag);
      });
    });
  },
});
