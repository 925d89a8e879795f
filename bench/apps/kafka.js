// Reads a backlog as a new group, and tells how fast, from the first message to the last.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import { Kafka } from 'kafkajs';
import { TaskExecutor } from 'nestjs-predestroy';
import { startKafkaPump } from 'nestjs-predestroy/kafka';
import { startHttpApp } from './http-app.js';

const { client, folder, broker, topic, variant, handlerMs, count, every } = JSON.parse(
  process.argv[2],
);
const connection = { brokers: [broker], logLevel: 0 };
const groupId = randomUUID();
const subscription = { topics: [topic], ...(client === 'kafkajs' && { fromBeginning: true }) };

function createConsumer() {
  if (client === 'kafkajs') return new Kafka(connection).consumer({ groupId });
  const { KafkaJS } = createRequire(`${folder}/`)('@confluentinc/kafka-javascript');
  const autoCommit = !variant.startsWith('pump');
  return new KafkaJS.Kafka({ kafkaJS: connection }).consumer({
    kafkaJS: { groupId, fromBeginning: true, autoCommit },
  });
}

const memory = [];
let handled = 0;
let startedAt;

async function handle() {
  startedAt ??= performance.now();
  if (handlerMs > 0) await setTimeout(handlerMs);
  if (++handled % every === 0) memory.push((globalThis.gc(), process.memoryUsage()));
  if (handled !== count) return;
  process.send({ perSecond: (1000 * count) / (performance.now() - startedAt), memory });
}

const consumer = createConsumer();
const { shutdown } = await startHttpApp({ withModule: variant !== 'eachMessage' });
if (variant === 'eachMessage') {
  await consumer.connect();
  await consumer.subscribe(subscription);
  await consumer.run({ eachMessage: handle });
} else {
  await startKafkaPump(shutdown, {
    ...subscription,
    consumer,
    executor: new TaskExecutor({ concurrency: 50 }),
    handler: variant === 'pump with a signal' ? (_record, _signal) => handle() : handle,
  });
}
