import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from '@jest/globals';
import pg from 'pg';
import * as servers from '../../scripts/servers.js';
import { bundleFixture, EXTERNAL } from '../support/bundle-fixtures.js';
import { afterTest } from '../support/cleanup.js';
import { IS_CONFLUENT, MOCK_CLUSTER_CONSUMER } from '../support/kafka.js';
import { FIXTURES, IS_LONG, launch, linesOf, NEST } from '../support/launch.js';
import { isAtLeast, isUnderTest, PACKAGES } from '../support/packages.js';
import { startSqs } from '../support/sqs-server.js';
import { useServer } from '../support/use-server.js';

const IN_THE_BUNDLE = ['amqp*', 'ioredis', 'kafkajs', 'mqtt'];
const external = [
  ...EXTERNAL.filter((name) => !IN_THE_BUNDLE.includes(name)),
  'typescript',
  ...(NEST === 12 ? ['@ssut/*'] : []),
];
// Some old versions read files of their own, and cannot be bundled.
const FIXTURE = PACKAGES ? 'consumers' : 'consumers.min';
beforeAll(
  () => (PACKAGES ? undefined : bundleFixture(FIXTURES, 'consumers', { minify: true, external })),
  60_000,
);

const TELLS_QUEUES = isAtLeast('pg-boss', '12.18') || !isAtLeast('pg-boss', '10');

/** The kind, its server, its integration, and its step in the plan. */
const KINDS = [
  ['bullmq', servers.startRedis, 'bullmq', 'bullmq QUEUE'],
  ['@nestjs/bull', servers.startRedis, 'bull', 'bull QUEUE'],
  ['sqs-consumer', startSqs, 'sqsConsumer', 'sqs QUEUE'],
  // It does not support Nest 12.
  ...(NEST === 11 ? [['@ssut/nestjs-sqs', startSqs, 'sqsConsumer', 'sqs QUEUE']] : []),
  ['@golevelup/nestjs-rabbitmq', servers.startRabbitMq, 'golevelupRabbitmq', 'rabbitmq QUEUE'],
  ['amqplib', servers.startRabbitMq, 'amqplib', 'amqplib \\S+'],
  ['pg-boss', servers.startPostgres, 'pgBoss', TELLS_QUEUES ? 'pg-boss QUEUE' : 'pg-boss'],
  ['graphile-worker', servers.startPostgres, 'graphileWorker', 'graphile-worker'],
  ['kafkajs', servers.startKafka, 'kafkajs', 'kafka \\S+'],
  ...(IS_CONFLUENT
    ? [['@confluentinc/kafka-javascript', servers.startKafka, 'confluentKafka', 'kafka \\S+']]
    : []),
  ['mqtt', servers.startMosquitto, 'microservices', 'microservice mqtt'],
].filter(([kind]) => isUnderTest(kind));

/** These can tell, at the trigger, what they have in hand. */
const CAN_BE_FOUND_LATE = ['bullmq', 'sqs-consumer', 'pg-boss', 'graphile-worker'];

const IS_TOO_OLD = PACKAGES?.endsWith('too-old');
const ifSupported = IS_TOO_OLD ? test.skip : test;

describe.each(KINDS)('%s', (kind, start, option, step) => {
  const server = useServer(start);
  // Only the microservice listens.
  const exitCode = kind === 'mqtt' ? 0 : 143;

  async function withQueue() {
    const queue = `q${randomUUID().slice(0, 8)}`;
    const common = {
      kind,
      queue,
      url: server.url,
      port: server.port,
      consumer: MOCK_CLUSTER_CONSUMER,
    };
    const env = { KAFKAJS_NO_PARTITIONER_WARNING: '1', NODE_NO_WARNINGS: '1' };
    const consumer = (config = {}, fixture = FIXTURE) =>
      launch(fixture, { ...common, ...config }, { env });
    const producer = consumer({ produces: true });
    await producer.ready();
    return { queue, producer, consumer };
  }

  /** Signals the application while it has `held` in hand, and lets traffic flow for a while after that is done. */
  async function drainUnderTraffic({ producer, consumer }, config, fixture?) {
    producer.open('first');
    const app = consumer(config, fixture);
    await Promise.all([app.ready(), app.waitFor('wrote first')]);
    producer.open('start');
    await app.waitFor('wrote 3');
    producer.open('held');
    await app.waitFor('began held');
    await app.terminateUntil('intake');
    await producer.waitFor(`sent ${linesOf(producer, 'sent').length + 3}`);
    const sentBefore = linesOf(producer, 'sent').length + 1;
    app.open('held');
    await app.waitFor('wrote held');
    // Nothing marks that a fetch has not happened. pg-boss, the slowest, polls twice a second.
    await producer.waitFor(`sent ${sentBefore + 40}`);
    producer.open('stop');
    await producer.waitFor('stopped');
    return { app, late: linesOf(app, 'began').filter((name) => Number(name) > sentBefore) };
  }

  ifSupported.each(IS_LONG && !PACKAGES ? [FIXTURE, 'consumers'] : [FIXTURE])(
    'under steady traffic it stops at the trigger, and with the next process handles all once (%s)',
    async (fixture) => {
      const rig = await withQueue();
      const { producer, consumer, queue } = rig;
      const { app, late } = await drainUnderTraffic(rig, {}, fixture);
      app.open('request');
      await app.expectExit(exitCode);
      expect(late).toEqual([]);
      expect(linesOf(app, 'plan')[0]).toMatch(
        new RegExp(`  ${step.replace('QUEUE', queue)} +up to [^,]*, stops as the shutdown begins`),
      );
      app.expectOrder('wrote held', 'phase drain', 'stopped by its owner', 'database closed');
      expect([app.report.clean, app.stderr]).toEqual([true, '']);
      expect(app.output).not.toContain('could not attach');
      producer.open('active');
      expect(await producer.waitFor(/^active/)).toBe('active 0');

      const next = consumer();
      const all = ['first', 'held', 'follow-up', 'from a request', ...linesOf(producer, 'sent')];
      const handled = linesOf(app, 'wrote');
      for (const name of all) if (!handled.includes(name)) await next.waitFor(`wrote ${name}`);
      await next.settle();
      expect([...handled, ...linesOf(next, 'wrote')].sort()).toEqual(all.sort());
    },
  );

  async function withJobInHand(name, config) {
    const rig = await withQueue();
    const app = rig.consumer(config);
    await app.ready();
    rig.producer.open(name);
    await app.waitFor(`began ${name}`);
    app.kill();
    return { ...rig, app };
  }

  if (kind === 'bullmq' || kind === '@nestjs/bull') {
    test.each([false, true])(
      'a job that outlasts its time goes back to the queue, and no close() hangs (it fails: %s)',
      async (failsLate) => {
        const options = { timeout: '4s', reserve: '3s' };
        const { app, producer, consumer } = await withJobInHand('held', { options, failsLate });
        await app.expectExit(1);
        const failed = app.report.steps.filter(({ status }) => status !== 'ok');
        expect(failed.map(({ phase }) => phase)).toEqual(['intake', 'intake']);
        expect(app.output).not.toMatch(/Missing lock|Error:/);
        expect(app.report.handedBack).toEqual([{ name: expect.stringMatching(/^job /), count: 1 }]);
        expect(app.output).toContain('; handed back: job ');
        producer.open('waiting');
        expect(await producer.waitFor(/^waiting/)).toBe('waiting 1');
        await consumer().waitFor('began held');
      },
    );
  }

  if (kind === 'graphile-worker' && isAtLeast(kind, '0.16')) {
    test("a job's signal fires after the package's own option, and AbortController is left alone", async () => {
      const config = { options: { timeout: '10m' }, abortsAfterMs: 100 };
      const { app } = await withJobInHand('endless', config);
      app.open('request');
      await app.expectExit(exitCode);
      expect(app.said).toContain('told endless, abort() unpatched');
    });
  }

  if (kind === 'pg-boss' && isAtLeast(kind, '10')) {
    test('a job whose fetch is running at the trigger is handled and completed before Drain', async () => {
      const { producer, consumer } = await withQueue();
      // The net for connections must not be what saves it.
      const app = consumer({ holdsQueries: true, options: { runningCalls: false } });
      await app.ready();
      // The next test is about the first fetch, which begins before the boss is in a field.
      app.open('watch fetches');
      await app.waitFor('a fetch has begun');
      producer.open('held');
      await app.waitFor('at fetch');
      app.open('request');
      await app.terminateUntil('intake');
      for (const gate of ['fetch', 'held', 'completion']) {
        // Nothing marks that a stop has not ended. pg-boss looks at its workers twice a second.
        await sleep(700);
        expect(app.said).not.toContain('phase drain');
        app.open(gate);
      }
      await app.expectExit(exitCode);
      producer.open('active');
      expect(await producer.waitFor(/^active/)).toBe('active 0');
    });

    test('so is a job whose fetch began before the boss was in a field', async () => {
      const { queue, producer, consumer } = await withQueue();
      const database = new pg.Client(server.url);
      await database.connect();
      afterTest(() => database.end());
      producer.open('held');
      const job = `SELECT state FROM pgboss.job WHERE name = '${queue}' AND data->>'name' = 'held'`;
      while ((await database.query(job)).rowCount === 0) await sleep(20);
      await database.query('BEGIN; LOCK pgboss.job IN EXCLUSIVE MODE');
      const app = consumer();
      await app.ready();
      await app.terminateUntil('intake');
      // Nothing marks that a stop has not ended.
      await sleep(700);
      await database.query('COMMIT');
      await app.waitFor('began held');
      app.open('request');
      await app.waitFor('request done');
      await app.settle();
      expect(app.said).not.toContain('phase drain');
      app.open('held');
      await app.expectExit(exitCode);
      expect((await database.query(job)).rows).toEqual([{ state: 'completed' }]);
    });
  }

  if (kind === 'graphile-worker') {
    test('with its signal handler off, a request can still add a job when the last has ended', async () => {
      const { app } = await withJobInHand('held', { noHandleSignals: true });
      app.open('held');
      await app.waitFor('wrote held');
      await app.settle();
      app.open('request');
      await app.expectExit(exitCode);
    });
  }

  ifSupported.each([
    {},
    ...(CAN_BE_FOUND_LATE.includes(kind) ? [{ isFoundLate: true }] : []),
    // Such a worker of version 9 does not wait for its jobs.
    ...(kind === 'pg-boss' && !isAtLeast(kind, '10') ? [{ refills: true }] : []),
  ])('with %j, what it has in hand holds the shutdown by itself', async (config) => {
    const { app } = await withJobInHand('held', config);
    app.open('request');
    await app.waitFor('request done');
    await app.settle();
    app.open('held');
    await app.expectExit(exitCode);
    app.expectOrder('wrote held', 'phase drain');
    // AMQP does not answer an ack.
    if (/amqp|rabbit/.test(kind)) expect(app.report.unansweredAddresses).toEqual([]);
  });

  if (kind === 'sqs-consumer' && !IS_TOO_OLD) {
    test('one that is found between two polls makes no other', async () => {
      const { producer, consumer } = await withQueue();
      const app = consumer({ isFoundLate: true, sqs: { pollingWaitTimeMs: 1000 } });
      producer.open('first');
      await app.waitFor('between polls');
      await app.terminateUntil('intake');
      // The producer is the clock: that is more than a second.
      producer.open('start');
      await producer.waitFor('sent 60');
      app.open('request');
      await app.expectExit(exitCode);
      expect(linesOf(app, 'began')).toEqual(['first']);
    });
  }

  ifSupported('without the integration it goes on fetching', async () => {
    const config = { noHandleSignals: true, options: { integrations: { [option]: false } } };
    expect((await drainUnderTraffic(await withQueue(), config)).late).not.toEqual([]);
  });

  test("with the module and without, it consumes alike, and its owner's stop frees the connection", async () => {
    const observe = async (hasModule, { producer, consumer }) => {
      producer.open('a');
      const app = consumer({ hasModule }, 'consumers');
      await Promise.all([app.ready(), app.waitFor('wrote a')]);
      producer.open('b');
      await app.waitFor('wrote b');
      app.open('close');
      expect(app.output.includes('could not attach')).toBe(Boolean(IS_TOO_OLD && hasModule));
      return { exit: await app.exit, said: app.said.toSorted() };
    };
    const rigs = [await withQueue(), await withQueue()];
    const [alone, withModule] = await Promise.all([
      observe(false, rigs[0]),
      observe(true, rigs[1]),
    ]);
    expect(withModule).toEqual(alone);
    expect(alone).toMatchObject({
      exit: 0,
      said: expect.arrayContaining(['stopped by its owner']),
    });
  });
});
