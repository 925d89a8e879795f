import { Kafka, Partitioners } from 'kafkajs';
import { afterTest } from './cleanup.js';

/** What kafkajs needs to be a member of a group on librdkafka's mock cluster. */
export const MOCK_CLUSTER_CONSUMER = {
  sessionTimeout: 6000,
  heartbeatInterval: 500,
  maxWaitTimeInMs: 100,
};

/** A producer that is disconnected when the current test ends. */
export async function connectProducer(broker: string) {
  const producer = new Kafka({ brokers: [broker], logLevel: 0 }).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  afterTest(() => producer.disconnect());
  await producer.connect();
  return producer;
}
