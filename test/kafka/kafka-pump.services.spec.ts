import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { startKafka } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { connectProducer, MOCK_CLUSTER_CONSUMER } from '../support/kafka.js';
import { IS_LONG, launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const kafka = useServer(startKafka);
const LONG = 180_000;

/** A topic of its own with these messages. Its consumers, one after the other, form one group. */
async function topicWith(messages, broker = kafka) {
  const topic = randomUUID();
  const producer = await connectProducer(broker.url);
  const send = (some) => producer.send({ topic, messages: some });
  for (let from = 0; from < messages.length; from += 250)
    await send(messages.slice(from, from + 250));
  const consume = (config = {}) =>
    launch('kafka-pump', { topic, broker: broker.url, consumer: MOCK_CLUSTER_CONSUMER, ...config });
  return { consume, send };
}

const inOnePartition = (...pairs) => pairs.map(([key, value]) => ({ key, value, partition: 0 }));
const written = (app) =>
  app.said.filter((line) => line.startsWith('wrote ')).map((line) => line.slice(6));

const VALUES = Array.from({ length: 5000 }, (_, n) => String(n));
const KEYS = 50;

/** Consumes 5,000 messages, with each signal sent in mid-stream, and gives all that was handled. */
async function consumeThrough(signals, config = {}) {
  const { consume, send } = await topicWith(
    VALUES.map((value) => ({ key: `key ${value % KEYS}`, value })),
  );
  const handled = [];
  for (const signal of signals) {
    const app = consume(config);
    await app.waitForOutput(/(?:^> wrote .*\n){400}/m);
    app.kill(signal);
    await app.expectExit(signal === 'SIGKILL' ? signal : 143);
    handled.push(...written(app));
  }
  // Once the last message of each partition is handled, all have been pulled.
  const ends = [0, 1, 2, 3].map((partition) => ({ partition, value: `end ${partition}` }));
  await send(ends);
  const last = consume(config);
  for (const { value } of ends) await last.waitFor(`wrote ${value}`);
  last.kill();
  await last.exit;
  return [...handled, ...written(last).filter((value) => !value.startsWith('end'))];
}

test(
  'repeated SIGTERMs lose none of 5,000 messages, duplicate none, and keep the order of each key',
  async () => {
    const handled = await consumeThrough(Array(IS_LONG ? 4 : 2).fill('SIGTERM'));
    const byKey = (a, b) => (a % KEYS) - (b % KEYS);
    expect(handled.toSorted(byKey)).toEqual(VALUES.toSorted(byKey));
  },
  LONG,
);

test(
  'SIGKILL loses none',
  async () => {
    const handled = await consumeThrough(Array(IS_LONG ? 2 : 1).fill('SIGKILL'), {
      pump: { commitInterval: 50 },
    });
    expect(new Set(handled)).toEqual(new Set(VALUES));
  },
  LONG,
);

test(
  'a consumer that commits on a timer loses what it had queued',
  async () => {
    const handled = await consumeThrough(['SIGTERM'], { commitsOnTimer: true });
    expect(new Set(handled).size).toBeLessThan(VALUES.length);
  },
  LONG,
);

test(
  'what time did not allow is named and stays uncommitted, and what came before it is committed',
  async () => {
    const { consume } = await topicWith(
      inOnePartition(['a', 'before'], ['b', 'held'], ['b', 'behind'], ['c', 'after']),
    );
    const first = consume({
      options: { timeout: '4s', reserve: '3s' },
      pump: { commitInterval: '1h', name: 'pump' },
    });
    await first.waitFor('wrote before');
    await first.waitFor('wrote after');
    first.kill();
    await first.expectExit(1);
    expect(first.step('pump').error).toMatch(/waiting for .*\[0\]@1, .*\[0\]@2$/);
    expect(written(first)).not.toContain('behind');

    const second = consume();
    second.open('held');
    await second.waitFor('wrote behind');
    await second.waitFor('wrote after');
    expect(written(second)).not.toContain('before');
  },
  LONG,
);

test(
  'a message that keeps failing shuts the application down uncommitted, or else is dead-lettered',
  async () => {
    const { consume } = await topicWith(inOnePartition(['a', 'poison'], ['a', 'next']));
    const first = consume({ pump: { retries: 2 } });
    await first.expectExit(1);
    expect(first.output.match(/retry \d of 2/g)).toEqual(['retry 1 of 2', 'retry 2 of 2']);
    expect(first.stderr).toMatch(/\[0\]@0 failed and stays uncommitted: cannot parse/);
    expect(written(first)).toEqual([]);

    const second = consume({ pump: { retries: 0 }, deadLetters: true });
    await second.waitFor('wrote next');
    second.expectOrder('dead poison: cannot parse', 'wrote next');
  },
  LONG,
);

test(
  'with its executor full for longer than the session timeout, it stays in the group',
  async () => {
    const { consume } = await topicWith(
      inOnePartition(['a', 'held'], ['b', 'second'], ['c', 'third']),
    );
    const app = consume({ executor: { concurrency: 1, queueCapacity: 0 } });
    await app.waitFor('began held');
    await setTimeout(MOCK_CLUSTER_CONSUMER.sessionTimeout + 2000);
    app.open('held');
    await app.waitFor('wrote third');
    app.kill();
    await app.expectExit(143);
    app.expectOrder('joined', 'wrote held', 'wrote second', 'wrote third');
  },
  LONG,
);

test(
  'a consumer that has crashed for good shuts the application down',
  async () => {
    const broker = await startKafka();
    afterTest(broker.stop);
    const { consume } = await topicWith(inOnePartition(['a', 'one']), broker);
    const app = consume({ retry: { retries: 0 } });
    await app.waitFor('wrote one');
    await broker.stop();
    await app.expectExit(1);
    expect(app.stderr).toContain('the consumer has crashed for good');
    expect(app.said).toContain('database closed');
  },
  LONG,
);
