import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { start, stepNamed } from '../../test/support/app-rig.js';
import { deferred } from '../../test/support/deferred.js';
import { TaskExecutor } from '../executor/task-executor.js';
import { startKafkaPump } from './pump.js';

/** A scripted consumer of kafkajs, which cannot form a group of two on the mock cluster. */
async function rig(options = {}) {
  const { shutdown, close } = await start();
  const [commits, handled, gate] = [[], [], deferred()];
  let eachBatch;
  const consumer = Object.assign(new EventEmitter(), {
    connect() {},
    subscribe() {},
    pause() {},
    disconnect() {},
    run: (config) => ({ eachBatch } = config),
    commitOffsets: async (offsets) =>
      commits.push(...offsets.map(({ partition, offset }) => `${partition}@${offset}`)),
  });
  const handler = ({ partition, message }) => (
    handled.push(`${partition}@${message.offset}`),
    gate.promise
  );
  await startKafkaPump(shutdown, {
    consumer,
    topics: ['t'],
    executor: new TaskExecutor(),
    handler,
    ...options,
  });
  return {
    consumer,
    gate,
    commits,
    handled,
    finish: () => (gate.resolve(), close()),
    join: (...partitions) =>
      consumer.emit('consumer.group_join', { payload: { memberAssignment: { t: partitions } } }),
    async fetch(partition, ...offsets) {
      const messages = offsets.map((offset) => ({
        key: Buffer.from('key'),
        offset: String(offset),
      }));
      const batch = { topic: 't', partition, messages };
      await eachBatch({
        batch,
        resolveOffset() {},
        heartbeat: () => consumer.heartbeat?.(),
        isRunning: () => !consumer.isStopped,
        isStale: () => false,
      });
      await setImmediate();
    },
  };
}

test('a partition that is lost in a rebalance is handled no further, and not committed to', async () => {
  const { join, fetch, finish, commits, handled } = await rig();
  join(0, 1);
  await fetch(0, 10, 11);
  await fetch(1, 20, 21);
  join(0);
  await finish();
  expect(handled).toEqual(['0@10', '1@20', '0@11']);
  expect(commits).toEqual(['0@10', '1@20', '0@12']);
});

test('what kafkajs fetches again after a rebalance is not handled twice', async () => {
  const { join, fetch, finish, commits, handled } = await rig();
  join(0);
  await fetch(0, 10, 12);
  join(0);
  await fetch(0, 10, 12, 9007199254740993n);
  await finish();
  expect(handled).toEqual(['0@10', '0@12', '0@9007199254740993']);
  expect(commits.at(-1)).toBe('0@9007199254740994');
});

test('a seek backwards is obeyed', async () => {
  const { join, fetch, finish, commits, handled } = await rig();
  join(0);
  await fetch(0, 10);
  await fetch(0, 5);
  await finish();
  expect(handled).toEqual(['0@10', '0@5']);
  expect(commits.at(-1)).toBe('0@6');
});

test('a missing option is named', async () => {
  await expect(startKafkaPump({}, { topics: ['t'] })).rejects.toThrow(
    "consumer must be a consumer of kafkajs, or of @confluentinc/kafka-javascript's KafkaJS, but got undefined",
  );
});

test('when a heartbeat tells of a rebalance, what is in hand is finished and committed first', async () => {
  const { join, fetch, consumer, gate, commits } = await rig();
  join(0);
  await fetch(0, 10, 11);
  const error = Object.assign(new Error('rebalancing'), { type: 'REBALANCE_IN_PROGRESS' });
  consumer.heartbeat = () => (setImmediate().then(gate.resolve), Promise.reject(error));
  await expect(fetch(0, 12)).rejects.toBe(error);
  expect(commits.at(-1)).toBe('0@12');
});

test('when kafkajs begins a rebalance, finished work is committed, and no more is begun', async () => {
  const { join, fetch, consumer, gate, finish, commits, handled } = await rig();
  join(0);
  await fetch(0, 10, 11);
  gate.resolve();
  consumer.emit('consumer.rebalancing');
  await setImmediate();
  consumer.emit('consumer.rebalancing');
  await setImmediate();
  expect([handled, commits.at(-1)]).toEqual([['0@10'], '0@11']);
  join();
  await finish();
  expect(handled).toEqual(['0@10']);
});

test('a handler that takes a signal gets one of its own, which the executor aborts', async () => {
  const [signals, executor, gate] = [[], new TaskExecutor(), deferred()];
  const handler = (_record, signal) => (signals.push(signal), gate.promise);
  const { join, fetch } = await rig({ executor, handler, ordering: 'none' });
  join(0);
  await fetch(0, 10, 11);
  executor.shutdownNow();
  gate.resolve();
  expect([new Set(signals).size, ...signals.map(({ aborted }) => aborted)]).toEqual([
    2,
    true,
    true,
  ]);
});

test('the next message of a key does not take the place of a caller of waitForRoom()', async () => {
  const executor = new TaskExecutor({ concurrency: 2, queueCapacity: 0 });
  const { join, fetch, gate, finish, handled } = await rig({ executor });
  join(0);
  await fetch(0, 10, 11);
  const other = deferred();
  executor.execute(() => other.promise);
  const admitted = executor.waitForRoom().then(async () => {
    for (let tick = 0; tick < 20; tick++) await Promise.resolve();
    executor.execute(() => handled.push('other'));
  });
  gate.resolve();
  await admitted;
  other.resolve();
  await finish();
  expect(handled).toEqual(['0@10', 'other', '0@11']);
});

test.each([
  ['before', (consumer) => (consumer.isStopped = true)],
  ['after', (consumer) => consumer.emit('consumer.crash', { payload: { restart: true } })],
])('a last commit that kafkajs drops %s its crash event fails the shutdown', async (_, crash) => {
  const { join, fetch, consumer, finish } = await rig({ name: 'pump' });
  join(0);
  await fetch(0, 10);
  crash(consumer);
  const { error } = stepNamed(await finish(), 'pump finish');
  expect(error.message).toBe('The consumer has crashed, and cannot commit.');
});
