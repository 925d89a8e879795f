import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { deferred } from '../../test/support/deferred.js';
import { ShuttingDownError } from '../core/errors.js';
import { Swappable } from './swappable.js';

test('new users get the next value at once, and the old one goes after its last user', async () => {
  const disposed = [];
  const pool = new Swappable('old', (value) => disposed.push(value));
  const query = deferred();
  void pool.use(() => query.promise);
  const swapped = pool.swap('new');
  expect(await pool.use((value) => value)).toBe('new');
  await setImmediate();
  expect(disposed).toEqual([]);
  query.resolve();
  await swapped;
  expect(disposed).toEqual(['old']);
});

test('a failing dispose rejects the swap, which has still happened', async () => {
  const pool = new Swappable('old', (value) => Promise.reject(new Error(`${value} is stuck`)));
  await expect(pool.swap('new')).rejects.toThrow('old is stuck');
  expect(await pool.use((value) => value)).toBe('new');
  await expect(pool.close()).rejects.toThrow('new is stuck');
});

test('once closed it refuses users, and disposes of a value that comes too late', async () => {
  const disposed = [];
  const pool = new Swappable('old', (value) => disposed.push(value));
  await pool.close();
  await expect(pool.use(() => {})).rejects.toThrow(ShuttingDownError);
  await expect(pool.swap('late')).rejects.toThrow(ShuttingDownError);
  await expect(pool.swap('old')).rejects.toThrow(ShuttingDownError);
  expect(disposed).toEqual(['old', 'late']);
});

test('whatever overlaps, each value is disposed of once and never while in use', async () => {
  const action = fc.constantFrom(
    'use',
    'use',
    'end',
    'end',
    'swap',
    'swap',
    'swapBack',
    'turn',
    'tick',
    'close',
  );
  const actions = fc.array(fc.tuple(action, fc.boolean()), { maxLength: 30, size: 'max' });
  await fc.assert(
    fc.asyncProperty(actions, async (script) => {
      const values = [];
      const create = (fails) =>
        values[values.push({ users: 0, disposals: 0, wasInUse: false, fails }) - 1];
      const gates = [];
      const wait = () => new Promise((resolve) => gates.push(resolve));
      const pool = new Swappable(create(false), async (value) => {
        value.disposals++;
        value.wasInUse ||= value.users > 0;
        await wait();
        if (value.fails) throw new Error('stuck');
      });
      const use = async (value) => {
        value.wasInUse ||= value.disposals > 0;
        value.users++;
        await wait();
        value.users--;
      };
      const calls = [];
      for (const [next, flag] of [...script, ['close']]) {
        const previous = values.at(-2);
        if (next === 'use') calls.push(pool.use(use));
        if (next === 'end') (flag ? gates.shift() : gates.pop())?.();
        if (next === 'swap') calls.push(pool.swap(create(flag)));
        if (next === 'swapBack' && previous?.disposals === 0) calls.push(pool.swap(previous));
        if (next === 'close') calls.push(pool.close());
        calls.at(-1)?.catch(() => {});
        if (next === 'turn') await setImmediate();
        if (next === 'tick') await Promise.resolve();
      }
      for (await setImmediate(); gates.length > 0; await setImmediate()) gates.shift()();
      await Promise.allSettled(calls);
      for (const value of values) expect(value).toMatchObject({ disposals: 1, wasInUse: false });
    }),
    { seed: 3, numRuns: 1000 },
  );
});

test('when its signal fires, close() disposes of values whose users hang', async () => {
  const disposed = [];
  const swappable = new Swappable('old', (value) => disposed.push(value));
  void swappable.use(() => new Promise(() => {}));
  void swappable.swap('new');
  void swappable.use(() => new Promise(() => {}));
  const timeIsUp = new AbortController();
  const closing = swappable.close(timeIsUp.signal);
  await setImmediate();
  expect(disposed).toEqual([]);
  timeIsUp.abort();
  await closing;
  expect(disposed.toSorted()).toEqual(['new', 'old']);
});
