import { randomUUID } from 'node:crypto';
import { Kafka, Partitioners } from 'kafkajs';
import { installSet } from '../scripts/install-set.js';
import { startKafka } from '../scripts/servers.js';
import { interleave, median, pluck, ratios, runApp, spread } from './measure.js';

const BACKLOG = 100_000;
const ROUNDS = 7;
/** The handler's time in ms, the least ratio that is wanted, and how many messages each variant handles. */
const CASES = [
  [0, 0.8, { eachMessage: BACKLOG, pump: BACKLOG, 'pump with a signal': BACKLOG }],
  [10, 30, { eachMessage: 200, pump: 10_000 }],
];

/** Fills one partition. The mock cluster keeps 5 MB of it, so the messages are small. */
async function fill(broker, topic) {
  const producer = new Kafka({ brokers: [broker], logLevel: 0 }).producer({
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  for (let from = 0; from < BACKLOG; from += 1000) {
    const messages = Array.from({ length: 1000 }, (_, index) => ({
      partition: 0,
      key: `order ${Math.floor(Math.random() * 5000)}`,
      value: JSON.stringify({ id: from + index }),
    }));
    await producer.send({ topic, messages });
  }
  await producer.disconnect();
}

export default async function () {
  const folder = installSet('confluent-newest');
  const kafka = await startKafka();
  const topic = randomUUID();
  await fill(kafka.url, topic);

  for (const client of ['kafkajs', 'confluent']) {
    const run = (config) =>
      runApp('kafka', JSON.stringify({ client, folder, broker: kafka.url, topic, ...config }));
    for (const [handlerMs, least, given] of CASES) {
      const counts = { ...given, ...(client === 'confluent' && { autoCommit: given.pump }) };
      const [, ...pumps] = Object.keys(counts);
      const samples = await interleave(ROUNDS, Object.keys(counts), (variant) =>
        run({ variant, handlerMs, count: counts[variant] }),
      );
      const rates = (variant) => pluck(samples[variant], 'perSecond');
      console.log(`${client}, ${handlerMs} ms, eachMessage: ${spread(rates('eachMessage'), 0)}/s`);
      for (const variant of pumps) {
        const ratio = ratios(rates(variant), rates('eachMessage'));
        console.log(
          `  ${variant}: ${spread(rates(variant), 0)}/s, ${spread(ratio, 2)} times; ` +
            `target at least ${least}: ${median(ratio) >= least ? 'met' : 'MISSED'}`,
        );
      }
    }
    const { memory } = await run({ variant: 'pump', handlerMs: 10, count: BACKLOG, every: 10_000 });
    for (const kind of ['heapUsed', 'rss']) {
      const sizes = pluck(memory, kind).map((bytes) => (bytes / 1e6).toFixed(1));
      console.log(`${client}, ${kind} after each 10,000 messages: ${sizes.join(', ')} MB`);
    }
  }
  await kafka.stop();
}
