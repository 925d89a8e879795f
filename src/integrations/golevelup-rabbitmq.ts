import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { NO_SUCH_TAG } from './amqplib.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';

interface Subscription {
  readonly consumerTag: string;
  readonly msgOptions?: { readonly queue?: string };
}

interface AmqpConnection {
  readonly consumerTags: readonly string[];
  /**
   * The promises of the running handlers, each of which includes its ack. This field was added during version
   * 5. Before that, a consumer's callback returned the promise.
   */
  readonly outstandingMessageProcessing?: ReadonlySet<Promise<unknown>>;
  /** The underlying manager of amqp-connection-manager. */
  readonly managedConnection?: object;
  readonly channel: { cancel(tag: string): Promise<unknown> };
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
      // Errors are ignored, because the package keeps the tags of consumers whose channels have closed.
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
        ping: () => connection.channel.cancel(NO_SUCH_TAG),
      });

      // Without `outstandingMessageProcessing`, as in version 4, the amqplib integration counts the messages.
      if (!handlers) kit.offer(connection.managedConnection!);
      kit.patch(connection, 'registerConsumerForQueue', (proceed, [subscription]) => {
        proceed(subscription);
        if (kit.isStopping) void cancel(subscription.consumerTag);
      });
    });
  },
});
