import { waitWhile } from '../tracking/entry.js';
import { messageOf } from '../util/text.js';
import { defineIntegration } from './integration.js';

interface Consumer {
  readonly queueUrl: string;
  /** From the request for messages until they are handled and deleted. */
  readonly isPolling: boolean;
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
  versions: '11 and 15, alone and through @ssut/nestjs-sqs 3',
  setUp(kit) {
    kit.onHeld<Consumer>(['handleSqsResponse', 'receiveMessage'], (consumer) => {
      kit.require(consumer, 'poll', 'emitError');
      let isAborted = false;
      const { work } = kit.addSource({
        name: `sqs ${consumer.queueUrl.split('/').at(-1)}`,
        stop() {
          // A long poll would hold the shutdown for up to 20 s, and bring another message.
          if (consumer.isPolling && work.isIdle) {
            isAborted = true;
            consumer.abortController?.abort();
            consumer.abortController = new AbortController();
          }
          return waitWhile(() => consumer.isPolling);
        },
      });
      kit.patch(consumer, 'poll', (proceed) => (kit.isStopping ? undefined : proceed()));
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
