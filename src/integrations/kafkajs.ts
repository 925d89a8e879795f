import { waitWhile } from '../tracking/entry.js';
import { InFlight } from '../tracking/in-flight.js';
import { hasMethods, peek } from '../util/shape.js';
import { listNames } from '../util/text.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

interface Payload {
  readonly topic: string;
  readonly partition: number;
  readonly nodeId: unknown;
  readonly memberAssignment: Record<string, number[]>;
}

/** The members that we use of a consumer of kafkajs 2. */
export interface Consumer {
  on(event: string, listener: (event: { payload: Payload }) => void): unknown;
  /** Throws if the consumer is not running. Otherwise the current batch ends after the current message. */
  pause(topics: { topic: string }[]): void;
  /** Once `stop()` has been called, this method resolves without committing anything. */
  commitOffsets(...args: unknown[]): Promise<void>;
  stop(): Promise<void>;
}

const isConsumer = (consumer: object): boolean =>
  hasMethods(consumer, ['describeGroup', 'commitOffsets', 'paused', 'on']) &&
  peek(consumer, 'events') !== undefined;

/**
 * A consumer pauses at the trigger, and finishes the messages that it is handling. It can commit until it is
 * disconnected.
 */
export const kafkajs = defineIntegration({
  option: 'kafkajs',
  package: 'kafkajs',
  versions: '2.0 to 2.2',
  setUp(kit) {
    kit.onHeld<Consumer>(isConsumer, (consumer, field) => {
      const batches = new BatchTracker(kit, consumer);
      kit.addSource({
        get name() {
          return `kafka ${listNames(batches.topics) || field}`;
        },
        subject: consumer,
        async stop() {
          await batches.pause();
          // If the consumer joined its group before we found it, it may have topics that we do not know, and
          // so cannot pause. Only `stop()` reaches those topics, and it is safe unless the owner commits by
          // hand.
          if (!batches.hasJoined && !batches.commitsByHand) await consumer.stop();
        },
      });
    });
  },
});

/** Follows a consumer's topics and batches through its instrumentation events. */
export class BatchTracker {
  readonly topics = new Set<string>();
  /** Whether we have seen the consumer join its group, which tells us all its topics. */
  hasJoined = false;
  commitsByHand = false;
  readonly #consumer: Consumer;
  readonly #commits = new InFlight();
  readonly #brokers = new Set<unknown>();
  /**
   * The batches that are being handled, by topic and partition. Each has the set of brokers from which there
   * has been no fetch since the batch began.
   */
  readonly #inHand = new Map<string, Set<unknown>>();
  #isPaused = false;

  constructor(kit: Kit, consumer: Consumer) {
    requireMembers(consumer, ['pause()', 'stop()']);
    this.#consumer = consumer;
    const on = (event: string, listener: (payload: Payload) => unknown): unknown =>
      consumer.on(`consumer.${event}`, ({ payload }) => void listener(payload));
    const keyOf = ({ topic, partition }: Payload): string => `${topic} ${partition}`;

    on('group_join', ({ memberAssignment }) => {
      this.hasJoined = true;
      this.#inHand.clear();
      this.#addTopics(Object.keys(memberAssignment));
    });
    on('start_batch_process', (batch) => {
      this.#inHand.set(keyOf(batch), new Set(this.#brokers));
      this.#addTopics([batch.topic]);
    });
    on('end_batch_process', (batch) => this.#inHand.delete(keyOf(batch)));
    on('stop', () => this.#inHand.clear());
    on('fetch', ({ nodeId }) => this.#brokers.add(nodeId));
    // A batch whose handler throws has no end event. But kafkajs fetches from a batch's broker again only
    // after the batch has ended. So once a fetch from every broker has started, the batch is over.
    on('fetch_start', ({ nodeId }) => {
      for (const [key, brokers] of this.#inHand) {
        if (brokers.delete(nodeId) && brokers.size === 0) this.#inHand.delete(key);
      }
    });
    kit.patch(consumer, 'commitOffsets', (proceed, args) => {
      this.commitsByHand = true;
      return this.#commits.watch('commit', proceed(...args));
    });
  }

  /**
   * Pauses all known topics. Resolves when the messages that are being handled are done, and so are their
   * commits.
   */
  async pause(): Promise<void> {
    this.#isPaused = true;
    this.#addTopics([...this.topics]);
    await waitWhile(() => this.#inHand.size > 0 || !this.#commits.isIdle);
  }

  /** Records topics of the consumer, and pauses them if `pause()` has been called. */
  #addTopics(topics: readonly string[]): void {
    for (const topic of topics) this.topics.add(topic);
    try {
      if (this.#isPaused) this.#consumer.pause(topics.map((topic) => ({ topic })));
    } catch {
      // The consumer is not running.
    }
  }
}
