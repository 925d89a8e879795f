import { randomUUID } from 'node:crypto';
import { Kafka, Partitioners } from 'kafkajs';
import { afterTest } from './cleanup.js';
import { launch, linesOf } from './launch.js';
import { isUnderTest, PACKAGES } from './packages.js';

/** Confluent's client has native code, so only its own sets in test/versions.js install it. */
export const IS_CONFLUENT = Boolean(PACKAGES) && isUnderTest('@confluentinc/kafka-javascript');

/** What a consumer needs to be a member of a group on librdkafka's mock cluster. */
export const MOCK_CLUSTER_CONSUMER = {
  sessionTimeout: 6000,
  heartbeatInterval: 500,
  maxWaitTimeInMs: 100,
};

const kafkaAt = (broker: string) => new Kafka({ brokers: [broker], logLevel: 0 });

/** A producer that is disconnected when the current test ends. */
export async function connectProducer(broker: string) {
  const producer = kafkaAt(broker).producer({ createPartitioner: Partitioners.DefaultPartitioner });
  afterTest(() => producer.disconnect());
  await producer.connect();
  return producer;
}

/** A topic of its own with these messages. `consume()` launches the fixture, always in the same group. */
export async function topicWith({ url }, fixture: string, messages) {
  const topic = randomUUID();
  const producer = await connectProducer(url);
  const send = (some) => producer.send({ topic, messages: some });
  for (let from = 0; from < messages.length; from += 250)
    await send(messages.slice(from, from + 250));
  const common = { topic, broker: url, consumer: MOCK_CLUSTER_CONSUMER, isConfluent: IS_CONFLUENT };
  return {
    send,
    consume: (config = {}) => launch(fixture, { ...common, ...config }),
    /** The group's offset in partition 0. */
    async committed() {
      const admin = kafkaAt(url).admin();
      afterTest(() => admin.disconnect());
      const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
      return partitions.find(({ partition }) => partition === 0).offset;
    },
  };
}

export const inOnePartition = (...pairs) =>
  pairs.map(([key, value]) => ({ key, value, partition: 0 }));

export const written = (app) => linesOf(app, 'wrote');
