import { setImmediate } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import { start, stepNamed } from '../../test/support/app-rig.js';
import { afterTest } from '../../test/support/cleanup.js';
import { deferred } from '../../test/support/deferred.js';
import { TaskExecutor } from '../executor/task-executor.js';
import { systemClock } from '../util/clock.js';
import { startKafkaPump } from './pump.js';

/** A scripted consumer, for what the mock cluster does not do on demand. All messages have one key. */
async function rig() {
  const { shutdown, close } = await start();
  const [handled, gate, stored] = [[], deferred(), {}];
  let [eachBatch, assigned, polled] = [undefined, [], deferred()];
  const consumer = {
    refuses: false,
    connect() {},
    subscribe() {},
    on() {},
    disconnect() {},
    run: (config) => ({ eachBatch } = config),
    assignment: () => (polled.resolve(), assigned.map((partition) => ({ topic: 't', partition }))),
    async commitOffsets(offsets) {
      if (!this.refuses) for (const { partition, offset } of offsets) stored[partition] = offset;
    },
    committed: async (asked) => asked.map((one) => ({ ...one, offset: stored[one.partition] })),
  };
  await startKafkaPump(shutdown, {
    consumer,
    name: 'pump',
    topics: ['t'],
    executor: new TaskExecutor(),
    handler: ({ partition, message }) => (
      handled.push(`${partition}@${message.offset}`),
      gate.promise
    ),
  });
  return {
    consumer,
    gate,
    handled,
    stored,
    finish: () => (gate.resolve(), close()),
    /** Resolves once the pump has seen it, and has acted. */
    async assign(...partitions) {
      assigned = partitions;
      await (polled = deferred()).promise;
      await setImmediate();
    },
    async fetch(partition, ...offsets) {
      const key = Buffer.from('key');
      const messages = offsets.map((offset) => ({ key, offset: String(offset) }));
      await eachBatch({
        batch: { topic: 't', partition, messages },
        resolveOffset() {},
        commitOffsetsIfNecessary: () => setImmediate(),
        heartbeat() {},
        isRunning: () => true,
        isStale: () => false,
      });
      await setImmediate();
    },
  };
}

test('a partition that is lost in a rebalance is handled no further, and not committed to', async () => {
  const { assign, fetch, finish, handled, stored } = await rig();
  await assign(0, 1);
  await fetch(0, 10, 11);
  await fetch(1, 20, 21);
  await assign(0);
  await finish();
  expect([handled, stored]).toEqual([['0@10', '1@20', '0@11'], { 0: '12', 1: '20' }]);
});

test('what is fetched again after a rebalance that no poll has seen is not handled twice', async () => {
  const { assign, fetch, finish, handled, stored } = await rig();
  await assign(0);
  await fetch(0, 10, 11);
  await fetch(0, 10);
  await fetch(0, 11, 12);
  await finish();
  expect([handled, stored]).toEqual([['0@10', '0@11', '0@12'], { 0: '13' }]);
});

test.each([
  [9_900, ['0@10', '0@11'], '12'],
  [10_100, ['0@10'], '10'],
])('with no partitions for %d ms, the pump handles %j', async (emptyMs, expected, offset) => {
  let now = systemClock.now();
  const clock = jest.spyOn(systemClock, 'now').mockImplementation(() => now);
  afterTest(() => clock.mockRestore());
  const { assign, fetch, gate, finish, handled, stored } = await rig();
  await assign(0);
  await fetch(0, 10, 11);
  await assign();
  gate.resolve();
  now += emptyMs;
  await assign();
  expect(handled).toEqual(['0@10']);
  await assign(0);
  await finish();
  expect([handled, stored[0]]).toEqual([expected, offset]);
});

test('a last commit that the broker refuses fails the shutdown, although the client hides that', async () => {
  const { assign, fetch, consumer, finish } = await rig();
  await assign(0);
  await fetch(0, 10);
  consumer.refuses = true;
  const report = await finish();
  expect(stepNamed(report, 'pump finish').error.message).toBe('The broker has refused the commit.');
  expect(report.clean).toBe(false);
});
