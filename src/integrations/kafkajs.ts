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

/** Of kafkajs 2. */
export interface Consumer {
  on(event: string, listener: (event: { payload: Payload }) => void): unknown;
  /** Throws unless it is running. Otherwise, a batch ends after the message in hand. */
  pause(topics: { topic: string }[]): void;
  /** From the call of `stop()` on, it resolves and does nothing. */
  commitOffsets(...args: unknown[]): Promise<void>;
  stop(): Promise<void>;
}

const isConsumer = (consumer: object): boolean =>
  hasMethods(consumer, ['describeGroup', 'commitOffsets', 'paused', 'on']) &&
  peek(consumer, 'events') !== undefined;

/** A consumer pauses at the trigger and finishes what it has in hand. It can commit until it is disconnected. */
export const kafkajs = defineIntegration({
  option: 'kafkajs',
  package: 'kafkajs',
  versions: '2.0 to 2.2',
  setUp(kit) {
    kit.onHeld<Consumer>(isConsumer, (consumer, field) => {
      const batches = new Batches(kit, consumer);
      kit.addSource({
        get name() {
          return `kafka ${listNames(batches.topics) || field}`;
        },
        subject: consumer,
        async stop() {
          await batches.pause();
          // If it joined before we saw it, it may have more topics than we know. Only `stop()`
          // reaches those, which is safe unless its owner commits by hand.
          if (!batches.hasJoined && !batches.commitsByHand) await consumer.stop();
        },
      });
    });
  },
});

/** Follows a consumer's topics and batches through its instrumentation events. */
export class Batches {
  readonly topics = new Set<string>();
  hasJoined = false;
  commitsByHand = false;
  readonly #consumer: Consumer;
  readonly #commits = new InFlight();
  readonly #brokers = new Set<unknown>();
  /** For each batch in hand, the brokers from which there has been no fetch since it began. */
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
      this.#note(Object.keys(memberAssignment));
    });
    on('start_batch_process', (batch) => {
      this.#inHand.set(keyOf(batch), new Set(this.#brokers));
      this.#note([batch.topic]);
    });
    on('end_batch_process', (batch) => this.#inHand.delete(keyOf(batch)));
    on('stop', () => this.#inHand.clear());
    on('fetch', ({ nodeId }) => this.#brokers.add(nodeId));
    // A batch whose handler throws has no end event. But its broker is fetched from only after it.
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

  /** Resolves when the messages in hand are done, with their commits. */
  async pause(): Promise<void> {
    this.#isPaused = true;
    this.#note([...this.topics]);
    await waitWhile(() => this.#inHand.size > 0 || !this.#commits.isIdle);
  }

  #note(topics: readonly string[]): void {
    for (const topic of topics) this.topics.add(topic);
    try {
      if (this.#isPaused) this.#consumer.pause(topics.map((topic) => ({ topic })));
    } catch {
      // It is not running.
    }
  }
}
