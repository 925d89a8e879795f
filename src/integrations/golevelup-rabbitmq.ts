import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';

interface Subscription {
  readonly consumerTag: string;
  readonly msgOptions?: { readonly queue?: string };
}

interface AmqpConnection {
  readonly consumerTags: readonly string[];
  /** The handlers that are running, each with its ack. Before it came in version 5, consumers returned that promise. */
  readonly outstandingMessageProcessing?: ReadonlySet<Promise<unknown>>;
  /** Of amqp-connection-manager. */
  readonly managedConnection?: object;
  getConsumer(tag: string): Subscription;
  cancelConsumer(tag: string): Promise<void>;
  /** Called after each subscription, and again after a reconnection. */
  registerConsumerForQueue(subscription: Subscription): void;
}

/** Subscriptions are cancelled at the trigger. The connection stays open for acks and for publishing. */
export const golevelupRabbitmq = defineIntegration({
  option: 'golevelupRabbitmq',
  package: '@golevelup/nestjs-rabbitmq',
  versions: '4.0 to 9.3',
  setUp(kit) {
    const shape = ['createSubscriber', 'setupSubscriberChannel'];
    kit.onHeld<AmqpConnection>(shape, (connection) => {
      requireMembers(connection, ['consumerTags', 'getConsumer()', 'cancelConsumer()']);
      const { outstandingMessageProcessing: handlers } = connection;
      const subscriptions = (): Subscription[] =>
        connection.consumerTags.map((tag) => connection.getConsumer(tag));
      // It keeps the tags of channels that have closed, and whose consumers have gone with them.
      const cancel = (tag: string): Promise<void> => connection.cancelConsumer(tag).catch(ignore);
      const { work } = kit.addSource({
        get name() {
          const queues = subscriptions().map((one) => one.msgOptions?.queue || one.consumerTag);
          return `rabbitmq ${listNames(new Set(queues))}`.trimEnd();
        },
        async stop() {
          await Promise.all(connection.consumerTags.map(cancel));
          for (const handler of handlers ?? []) work.watch('message', handler);
        },
      });

      // In version 4 the integration of amqplib counts the messages.
      if (!handlers) kit.offer(connection.managedConnection!);
      kit.patch(connection, 'registerConsumerForQueue', (proceed, [subscription]) => {
        proceed(subscription);
        if (kit.isStopping) void cancel(subscription.consumerTag);
      });
    });
  },
});
