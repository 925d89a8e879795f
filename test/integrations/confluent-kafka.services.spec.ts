// consumers.services.spec.ts has what all consumers share. These are the ways in which this one meets its owner.
import { describe, expect, test } from '@jest/globals';
import { startKafka } from '../../scripts/servers.js';
import { inOnePartition, IS_CONFLUENT, topicWith, written } from '../support/kafka.js';
import { useServer } from '../support/use-server.js';

(IS_CONFLUENT ? describe : describe.skip)("a consumer of Confluent's client in a field", () => {
  const kafka = useServer(startKafka);

  /** The consumer has `held` in hand, and `later` arrives behind it. */
  async function withMessageInHand(config) {
    const topic = await topicWith(kafka, 'confluent-consumer', inOnePartition(['a', 'first']));
    const app = topic.consume(config);
    await app.waitFor('wrote first');
    await topic.send(inOnePartition(['a', 'held']));
    await app.waitFor('began held');
    await topic.send(inOnePartition(['a', 'later']));
    return { app, committed: topic.committed };
  }

  test.each([
    { disconnects: 'onModuleDestroy' },
    { disconnects: 'onModuleDestroy', inBatches: true },
    { disconnects: 'listener' },
    { disconnects: 'addSource' },
    { disconnects: 'intake' },
    { disconnects: 'never' },
  ])('with %j, what is in hand is finished and committed, and no more', async (config) => {
    const { app, committed } = await withMessageInHand(config);
    await app.terminateUntil('intake');
    app.open('held');
    await app.expectExit(143);
    expect(written(app)).toEqual(['first', 'held']);
    expect(await committed()).toBe('2');
    app.expectOrder('wrote held', 'phase drain', 'database closed');
    expect(app.said.includes('disconnected by its owner')).toBe(config.disconnects !== 'never');
    expect(app.said).toContain('ready with 0 own properties');
    expect([app.report.clean, app.stderr]).toEqual([true, '']);
    // The second of two calls that overlap never settles, and that must be ours.
    const cameFirst = !['onModuleDestroy', 'never'].includes(config.disconnects);
    expect(app.output.includes('your own disconnect() came first')).toBe(cameFirst);
  });

  test('the commit is made before anything closes', async () => {
    const { app, committed } = await withMessageInHand({ holdsDrain: true });
    await app.terminateUntil('intake');
    app.open('held');
    await app.waitFor('phase drain');
    expect(await committed()).toBe('2');
    expect(app.said).not.toContain('database closed');
  });

  test('a message that outlasts its time is named, and stays uncommitted', async () => {
    const options = { timeout: '4s', reserve: '3s' };
    const { app, committed } = await withMessageInHand({ options, disconnects: 'never' });
    app.kill();
    await app.expectExit(1);
    expect(app.step('kafka Orders.consumer').error).toMatch(/waiting for its handlers/);
    expect(await committed()).not.toBe('2');
  });

  test('a handler that begins the shutdown is awaited like any other', async () => {
    const { app, committed } = await withMessageInHand({ shutsDownAt: 'held' });
    await app.waitFor('phase intake');
    await app.settle();
    app.open('held');
    await app.expectExit(1);
    app.expectOrder('wrote held', 'phase drain', 'disconnected by its owner');
    expect(await committed()).toBe('2');
  });

  test('under stopFirst it stays connected for the hook of its owner, which can commit', async () => {
    const topic = await topicWith(kafka, 'confluent-consumer', inOnePartition(['a', 'first']));
    const app = topic.consume({ commitsInHook: true });
    await app.waitFor('wrote first');
    await app.terminateUntil('intake');
    app.open('hook');
    await app.expectExit(143);
    expect(await topic.committed()).toBe('1');
  });
});
