// These run on kafkajs, and with a set of test/versions.js that has Confluent's client, on that.
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { startKafka } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import {
  inOnePartition,
  IS_CONFLUENT,
  MOCK_CLUSTER_CONSUMER,
  topicWith as topicOn,
  written,
} from '../support/kafka.js';
import { IS_LONG } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const kafka = useServer(startKafka);
const LONG = 180_000;
const onConfluent = IS_CONFLUENT ? test : test.skip;
const onKafkajs = IS_CONFLUENT ? test.skip : test;

const topicWith = (messages, broker = kafka) => topicOn(broker, 'kafka-pump', messages);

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
    const handled = await consumeThrough(['SIGTERM'], { commitsOnTimer: true, autoCommit: true });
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

onKafkajs(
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

test(
  'finished work that cannot be committed, since the broker has gone, fails the shutdown',
  async () => {
    const broker = await startKafka();
    afterTest(broker.stop);
    const { consume } = await topicWith(inOnePartition(['a', 'held']), broker);
    const app = consume({ pump: { name: 'pump' }, retry: { retries: 1 } });
    await app.waitFor('began held');
    await app.terminateUntil('intake');
    await broker.stop();
    app.open('held');
    await app.expectExit(1);
    expect(app.step('pump finish').status).not.toBe('ok');
    app.expectOrder('wrote held', 'database closed');
  },
  LONG,
);

// On the mock cluster, kafkajs cannot form a group of two. src/kafka/pump.spec.ts scripts its rebalances.
onConfluent.each(['range', 'cooperative-sticky'])(
  'a second member joins and the first leaves, in mid-stream, and none is lost (%s)',
  async (strategy) => {
    const held = [0, 1, 2, 3].map((partition) => ({ partition, value: `held ${partition}` }));
    const { consume, send } = await topicWith(held);
    const config = {
      takesMs: 50,
      pump: { commitInterval: 50 },
      librdkafka: { 'partition.assignment.strategy': strategy },
    };
    const [members, sent] = [[], held.map(({ value }) => value)];
    const handled = () => new Set(members.flatMap(written));
    // The backlog keeps the queue full for as long as the group takes. A larger one would delay the rebalance.
    async function joinUnderBacklog() {
      const member = consume(config);
      members.push(member);
      while (written(member).length === 0) {
        const count = Math.max(200 - (sent.length - handled().size), 0);
        const values = Array.from({ length: count }, (_, n) => String(sent.length + n));
        sent.push(...values);
        if (count > 0) await send(values.map((value) => ({ key: `key ${value % KEYS}`, value })));
        await setTimeout(300);
      }
      return member;
    }
    const first = await joinUnderBacklog();
    const second = await joinUnderBacklog();
    // The first member has an unfinished message in each partition, which the new owner must get.
    await second.waitFor(/^began held/);
    for (const member of members) for (const { value } of held) member.open(value);
    first.kill();
    // The exit code may be 1, since the mock cluster refuses the last commit if the group rebalances again.
    await first.exit;
    const ofFirst = new Set(written(first));
    for (const value of sent) if (!ofFirst.has(value)) await second.waitFor(`wrote ${value}`);
    expect(handled()).toEqual(new Set(sent));
  },
  LONG,
);

onConfluent(
  'a consumer with autoCommit, the default, gets a warning, and commits no unfinished message',
  async () => {
    const { consume, committed } = await topicWith(
      inOnePartition(['a', 'before'], ['b', 'held'], ['c', 'after']),
    );
    const first = consume({ autoCommit: true });
    await first.waitFor('began held');
    // The pump commits once a second, and the client has then had several turns of its own.
    while (Number(await committed()) < 1) await setTimeout(50);
    first.kill('SIGKILL');
    await first.exit;
    expect(await committed()).toBe('1');
    expect(first.output).toContain('Give the consumer `autoCommit: false`.');

    const second = consume({ autoCommit: true });
    await second.waitFor('began held');
    await second.terminateUntil('intake');
    second.open('held');
    await second.expectExit(143);
    expect(written(second)).toContain('held');
    expect(await committed()).toBe(String(1 + written(second).length));
  },
  LONG,
);

onConfluent(
  'a consumer with autoCommit is disconnected although a message of its batch outlasts the time',
  async () => {
    const { consume, committed } = await topicWith(inOnePartition(['a', 'before'], ['b', 'held']));
    const options = { timeout: '8s', reserve: '6s' };
    const app = consume({ autoCommit: true, options, pump: { name: 'pump' } });
    await Promise.all([app.waitFor('wrote before'), app.waitFor('began held')]);
    app.kill();
    await app.expectExit(1);
    expect([app.step('pump finish').status, await committed()]).toEqual(['ok', '1']);
  },
  LONG,
);
