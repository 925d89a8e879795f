import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { deferred, forever, untilAborted } from '../../test/support/deferred.js';
import { ShuttingDownError } from '../core/errors.js';
import { backgroundClock, systemClock } from '../util/clock.js';
import { Log } from '../core/log.js';
import { QueueFullError, TaskExecutor } from './task-executor.js';

test('it runs no more than `concurrency` at once, in the order of arrival', async () => {
  const executor = new TaskExecutor({ concurrency: 2 });
  const gate = deferred();
  const started = [];
  const results = [1, 2, 3, 4].map((n) =>
    executor.submit(() => (started.push(n), gate.promise.then(() => n))),
  );
  expect([executor.activeCount, executor.queuedCount]).toEqual([2, 2]);
  gate.resolve();
  expect(await Promise.all(results)).toEqual([1, 2, 3, 4]);
  expect(started).toEqual([1, 2, 3, 4]);
});

test('a failure reaches the caller of submit(), and the log after execute()', async () => {
  const executor = new TaskExecutor({ name: 'mail' });
  const logged = jest.spyOn(Log.prototype, 'error').mockImplementation(() => {});
  const error = new Error('boom');
  const failing = () => {
    throw error;
  };
  await expect(executor.submit(failing)).rejects.toBe(error);
  executor.execute(failing, { name: 'welcome' });
  await executor.onIdle();
  expect(logged.mock.calls.splice(0)).toEqual([['TaskExecutor mail: welcome failed: boom', error]]);
});

test("onTaskFailed hears of each failed task in that task's context, and its own error stops nothing", async () => {
  const context = new AsyncLocalStorage();
  const logged = jest.spyOn(Log.prototype, 'error').mockImplementation(() => {});
  const heard = [];
  function onTaskFailed(error, name) {
    heard.push([error, name, context.getStore()]);
    throw new Error('no metrics');
  }
  const executor = new TaskExecutor({ concurrency: 1, onTaskFailed });
  context.run('first', () => executor.execute(() => Promise.reject('a'), { name: 'executed' }));
  const submitted = context.run('second', () =>
    executor.submit(() => Promise.reject('b'), { name: 'submitted' }),
  );
  await expect(submitted).rejects.toBe('b');
  expect(await executor.submit(() => 'fine')).toBe('fine');
  expect(heard).toEqual([
    ['a', 'executed', 'first'],
    ['b', 'submitted', 'second'],
  ]);
  expect(logged.mock.calls.splice(0).map(([message]) => message)).toEqual([
    "TaskExecutor: executed failed: 'a'",
    ...Array(2).fill('TaskExecutor: onTaskFailed failed: no metrics'),
  ]);
});

test('refusals are warned of once in 10 s', () => {
  const warned = jest.spyOn(Log.prototype, 'warn').mockImplementation(() => {});
  const now = jest.spyOn(backgroundClock, 'now');
  const executor = new TaskExecutor();
  executor.shutdown();
  warned.mockClear();
  const counts = [0, 9999, 10_000].map((time) => {
    now.mockReturnValue(time);
    expect(() => executor.execute(forever)).toThrow(ShuttingDownError);
    return warned.mock.calls.length;
  });
  now.mockRestore();
  expect(counts).toEqual([1, 1, 2]);
});

test('a full queue refuses', async () => {
  const executor = new TaskExecutor({ concurrency: 1, queueCapacity: 1 });
  executor.execute(forever);
  executor.execute(forever);
  expect(() => executor.execute(forever)).toThrow(QueueFullError);
  await expect(executor.submit(forever)).rejects.toThrow('queueCapacity: 1');
});

test("with 'caller-runs' the task starts at once, is waited for, and takes no more from the queue", async () => {
  const executor = new TaskExecutor({ concurrency: 1, queueCapacity: 1, whenFull: 'caller-runs' });
  executor.execute(forever);
  executor.execute(forever);
  const extra = executor.submit(() => 'ran');
  expect(executor.activeCount).toBe(2);
  expect(await extra).toBe('ran');
  expect([executor.activeCount, executor.queuedCount]).toEqual([1, 1]);
});

test('each of many callers of waitForRoom() finds room', async () => {
  const executor = new TaskExecutor({ concurrency: 2, queueCapacity: 1 });
  const produce = async (n) => {
    await executor.waitForRoom();
    return executor.submit(() => setImmediate(n));
  };
  const numbers = Array.from({ length: 50 }, (_, n) => n);
  expect(await Promise.all(numbers.map(produce))).toEqual(numbers);
});

test('room that a caller does not use goes to the next, and a shutdown refuses the rest', async () => {
  const executor = new TaskExecutor({ concurrency: 1, queueCapacity: 0 });
  await Promise.all([executor.waitForRoom(), executor.waitForRoom()]);
  executor.execute(forever);
  const waiting = executor.waitForRoom();
  executor.shutdown();
  await expect(waiting).rejects.toThrow(ShuttingDownError);
});

test('shutdown() refuses new tasks and finishes the accepted ones', async () => {
  const executor = new TaskExecutor({ concurrency: 1 });
  const gate = deferred();
  executor.execute(() => gate.promise);
  const queued = executor.submit(() => 'done');
  expect(await executor.awaitTermination(0)).toBe(false);
  executor.shutdown();
  expect(() => executor.execute(forever)).toThrow(ShuttingDownError);
  expect([executor.isShutdown, executor.isTerminated]).toEqual([true, false]);
  gate.resolve();
  expect(await executor.awaitTermination('1m')).toBe(true);
  expect(await queued).toBe('done');
});

test('shutdownNow() aborts the running tasks and returns the queued', async () => {
  const executor = new TaskExecutor({ concurrency: 2 });
  const running = [
    executor.submit(untilAborted),
    executor.submit((...args) => untilAborted(args[0])),
  ];
  const task = jest.fn();
  const queued = executor.submit(task);
  expect(executor.shutdownNow()).toEqual([task]);
  for (const promise of [...running, queued])
    await expect(promise).rejects.toThrow(ShuttingDownError);
  expect(task).not.toHaveBeenCalled();
  expect(executor.isTerminated).toBe(true);
});

test('a queued task runs in the async context of its own caller', async () => {
  const executor = new TaskExecutor({ concurrency: 1 });
  const tenant = new AsyncLocalStorage();
  const seen = ['a', 'b'].map((id) =>
    tenant.run(id, () => executor.submit(() => tenant.getStore())),
  );
  expect(await Promise.all(seen)).toEqual(['a', 'b']);
});

test('50,000 queued tasks that throw at once do not overflow the stack', async () => {
  const executor = new TaskExecutor({ concurrency: 1 });
  const logged = [];
  jest.spyOn(Log.prototype, 'error').mockImplementation((message) => logged.push(message));
  const error = new Error('boom');
  for (let n = 0; n < 50_000; n++)
    executor.execute(() => {
      throw error;
    });
  await executor.onIdle();
  executor.shutdown();
  expect(logged).toHaveLength(11);
  expect(logged.at(-1)).toBe('TaskExecutor: 49990 more tasks failed. The last was task: boom');
});

test.each([
  [{ concurrency: 0 }, 'TaskExecutor: concurrency must be a whole number of 1 or more, but got 0.'],
  [{ name: 'mail', queueCapacity: NaN }, /TaskExecutor mail: queueCapacity must be .* but got NaN/],
  [{ whenFull: 'drop' }, "whenFull must be one of 'reject', 'caller-runs', but got 'drop'"],
  [{ drainTimeout: 'soon' }, /drainTimeout must be a duration.* but got 'soon'/],
  [{ concurency: 2 }, /concurency is not an option \(got 2\)\. The options are name, concurrency/],
])('%j is refused', (options, message) => {
  expect(() => new TaskExecutor(options)).toThrow(message);
});

test('a promise in place of a task is refused', () => {
  expect(() => new TaskExecutor().execute(Promise.resolve())).toThrow(
    'the task must be a function',
  );
});

test('no task is lost, run twice or left unsettled', async () => {
  // A time slice that is used up delays the queue by a turn, which the seed would not decide.
  const now = jest.spyOn(systemClock, 'now').mockReturnValue(0);
  const action = fc.oneof(
    { weight: 8, arbitrary: fc.constantFrom('returns', 'throws', 'waits', 'spawns') },
    { weight: 3, arbitrary: fc.constantFrom('release', 'turn') },
    { weight: 1, arbitrary: fc.constantFrom('turn', 'turn', 'shutdown', 'shutdownNow') },
  );
  const options = fc.record({
    concurrency: fc.integer({ min: 1, max: 4 }),
    queueCapacity: fc.nat(5),
    whenFull: fc.constantFrom('reject', 'caller-runs'),
  });
  await fc.assert(
    fc.asyncProperty(
      options,
      fc.array(action, { maxLength: 40, size: 'max' }),
      async (settings, actions) => {
        const executor = new TaskExecutor(settings);
        const [entries, gates, returned] = [[], [], []];
        const submit = (kind) => {
          const entry = { kind, runs: 0 };
          entry.task = () => {
            entry.runs++;
            if (kind === 'throws') throw new Error('boom');
            if (kind === 'spawns') submit('waits');
            if (kind === 'waits') return new Promise((resolve) => gates.push(resolve));
          };
          entries.push(entry);
          executor.submit(entry.task).then(
            () => (entry.outcome = 'done'),
            (error) => (entry.outcome = error.name),
          );
        };
        for (const next of actions) {
          if (next === 'release') gates.shift()?.();
          else if (next === 'turn') await setImmediate();
          else if (next === 'shutdown') executor.shutdown();
          else if (next === 'shutdownNow') returned.push(...executor.shutdownNow());
          else submit(next);
          expect(executor.queuedCount).toBeLessThanOrEqual(settings.queueCapacity);
          if (settings.whenFull === 'reject')
            expect(executor.activeCount).toBeLessThanOrEqual(settings.concurrency);
        }
        for (await setImmediate(); gates.length > 0; await setImmediate()) gates.shift()();

        expect([executor.activeCount, executor.queuedCount]).toEqual([0, 0]);
        for (const { kind, runs, outcome, task } of entries) {
          if (returned.includes(task)) expect([runs, outcome]).toEqual([0, 'ShuttingDownError']);
          else if (runs === 0) expect(['ShuttingDownError', 'QueueFullError']).toContain(outcome);
          else expect([runs, outcome]).toEqual([1, kind === 'throws' ? 'Error' : 'done']);
        }
      },
    ),
    { seed: 2, numRuns: 300 },
  );
  now.mockRestore();
});
