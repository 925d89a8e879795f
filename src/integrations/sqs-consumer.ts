import { waitWhile } from '../tracking/entry.js';
import { messageOf } from '../util/text.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';

interface Consumer {
  readonly queueUrl: string;
  readonly stopped: boolean;
  /** From the request for messages until they are handled and deleted. Version 7 lacks it. */
  readonly isPolling?: boolean;
  /** Each poll ends by setting a new one, for the next poll. */
  readonly pollingTimeoutId?: NodeJS.Timeout & { readonly _destroyed?: boolean };
  /** Its signal goes with every request to SQS. */
  abortController?: AbortController;
  poll(): void;
  handleSqsResponse(response: unknown): Promise<void>;
  emitError(error: unknown, ...rest: unknown[]): void;
}

/**
 * It polls no more after the trigger, and what it has received is handled and deleted. Its `stop()`
 * is left to its owner, who may be waiting for the `stopped` event of that call.
 */
export const sqsConsumer = defineIntegration({
  option: 'sqsConsumer',
  package: 'sqs-consumer',
  versions: '7.4 to 15.0',
  setUp(kit) {
    kit.onHeld<Consumer>(['handleSqsResponse', 'receiveMessage'], (consumer) => {
      requireMembers(consumer, ['queueUrl', 'stopped']);
      // This getter passes `abortController` on. Before 7.4 all consumers share one signal, or have none.
      if (!('sqsSendOptions' in Object.getPrototypeOf(consumer))) {
        throw new TypeError('its long poll cannot be aborted');
      }
      let hasSkippedPoll = false;
      let isAborted = false;
      const { work } = kit.addSource({
        name: `sqs ${consumer.queueUrl.split('/').at(-1)}`,
        stop() {
          const timer = consumer.pollingTimeoutId;
          const wasPolling = !consumer.stopped && !hasSkippedPoll && timer?._destroyed !== false;
          const isPolling = (): boolean =>
            consumer.isPolling ?? (wasPolling && consumer.pollingTimeoutId === timer);
          // A timer that was set before we saw the consumer may hold its `poll` without our patch.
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
