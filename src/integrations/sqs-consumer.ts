import { waitWhile } from '../tracking/entry.js';
import { messageOf } from '../util/text.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';

interface Consumer {
  readonly queueUrl: string;
  readonly stopped: boolean;
  /** True from the request for messages until they have been handled and deleted. Version 7 lacks this field. */
  readonly isPolling?: boolean;
  /** The timer for the next poll. Each poll ends by setting a new timer. */
  readonly pollingTimeoutId?: NodeJS.Timeout & { readonly _destroyed?: boolean };
  /** The consumer passes this controller's signal with every request to SQS. */
  abortController?: AbortController;
  poll(): void;
  handleSqsResponse(response: unknown): Promise<void>;
  emitError(error: unknown, ...rest: unknown[]): void;
}

/**
 * A consumer stops polling at the trigger, and the messages that it has received are handled and deleted.
 * Calling the consumer's `stop()` is left to its owner, who may be waiting for the `stopped` event of that
 * call.
 */
export const sqsConsumer = defineIntegration({
  option: 'sqsConsumer',
  package: 'sqs-consumer',
  versions: '7.4 to 15.0',
  setUp(kit) {
    kit.onHeld<Consumer>(['handleSqsResponse', 'receiveMessage'], (consumer) => {
      requireMembers(consumer, ['queueUrl', 'stopped']);
      // The getter `sqsSendOptions` passes the signal of `abortController` to the requests. Before 7.4, all
      // consumers share one signal, or have none.
      if (!('sqsSendOptions' in Object.getPrototypeOf(consumer))) {
        throw new TypeError('its long poll cannot be aborted');
      }
      let hasSkippedPoll = false;
      let isAborted = false;
      const { work } = kit.addSource({
        name: `sqs ${consumer.queueUrl.split('/').at(-1)}`,
        stop() {
          const timer = consumer.pollingTimeoutId;
          // Version 7 has no `isPolling`. There, a poll is running if the last timer has fired and has not
          // been replaced yet.
          const wasPolling = !consumer.stopped && !hasSkippedPoll && timer?._destroyed !== false;
          const isPolling = (): boolean =>
            consumer.isPolling ?? (wasPolling && consumer.pollingTimeoutId === timer);
          // A timer that was set before we found the consumer may call the original `poll`, without our
          // patch.
          clearTimeout(timer);
          // A long poll would hold the shutdown for up to 20 s, and bring another message.
          if (isPolling() && work.isIdle) {
            isAborted = true;
            consumer.abortController?.abort();
            consumer.abortController = new AbortController();
          }
          return waitWhile(isPolling);
        },
      });
      kit.patch(consumer, 'poll', (proceed) => {
        hasSkippedPoll = kit.isStopping;
        if (!hasSkippedPoll) proceed();
      });
      kit.patch(consumer, 'handleSqsResponse', (proceed, args) =>
        work.watch('message', proceed(...args)),
      );
      kit.patch(consumer, 'emitError', (proceed, args) => {
        if (!isAborted || !/receive message failed.*abort/i.test(messageOf(args[0])))
          proceed(...args);
      });
    });
  },
});
