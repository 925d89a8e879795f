import { hasMethods } from '../util/shape.js';
import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration } from './integration.js';

interface Subscription {
  readonly consumerTag: string;
  readonly msgOptions?: { readonly queue?: string };
}

interface AmqpConnection {
  readonly consumerTags: readonly string[];
  /** The handlers that are running, each with its ack. */
  readonly outstandingMessageProcessing: ReadonlySet<Promise<unknown>>;
  getConsumer(tag: string): Subscription | undefined;
  cancelConsumer(tag: string): Promise<void>;
  /** Called for each subscription, and again after a reconnection. */
  registerConsumerForQueue(subscription: Subscription): void;
}

const isConsuming = (connection: object): boolean =>
  hasMethods(connection, ['cancelConsumer', 'createSubscriber']) &&
  (connection as AmqpConnection).consumerTags.length > 0;

/** Subscriptions are cancelled at the trigger. The connection stays open for acks and for publishing. */
export const golevelupRabbitmq = defineIntegration({
  option: 'golevelupRabbitmq',
  package: '@golevelup/nestjs-rabbitmq',
  versions: '6 and 9',
  setUp(kit) {
    kit.onHeld<AmqpConnection>(isConsuming, (connection) => {
      kit.require(connection, 'getConsumer', 'registerConsumerForQueue');
      const { outstandingMessageProcessing: handlers } = connection;
      // It keeps the tags of channels that have closed, and whose consumers have gone with them.
      const cancel = (tag: string): Promise<void> => connection.cancelConsumer(tag).catch(ignore);
      const queues = connection.consumerTags.map(
        (tag) => connection.getConsumer(tag)?.msgOptions?.queue || tag,
      );
      const { work } = kit.addSource({
        name: `rabbitmq ${listNames(new Set(queues))}`,
        async stop() {
          await Promise.all(connection.consumerTags.map(cancel));
          for (const handler of handlers) work.watch('message', handler);
        },
      });
      kit.patch(connection, 'registerConsumerForQueue', (proceed, [subscription]) => {
        proceed(subscription);
        if (kit.isStopping) void cancel(subscription.consumerTag);
      });
    });
  },
});
