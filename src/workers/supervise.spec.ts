import { expect, test } from '@jest/globals';
import { untilAborted } from '../../test/support/deferred.js';
import { VirtualClock } from '../../test/support/virtual-clock.js';
import { backOff } from '../util/back-off.js';
import { supervise } from './supervise.js';

function rig(maxRetries) {
  const clock = new VirtualClock();
  const stop = new AbortController();
  const retries = [];
  const onRetry = (_, retry) => retries.push(retry);
  const run = (worker) =>
    clock.run(supervise(worker, { signal: stop.signal, maxRetries, clock, onRetry }));
  return { clock, stop, retries, run };
}
const failing = () => Promise.reject(new Error('boom'));

test('the back-off doubles up to 30 s, and half of it is random', () => {
  expect([1, 2, 3, 2000].map((retry) => backOff(retry, () => 1))).toEqual([200, 400, 800, 30_000]);
  expect(backOff(3, () => 0)).toBe(400);
});

test('it retries with back-off, and then gives up with the error', async () => {
  const { run, retries, clock } = rig(3);
  await expect(run(failing)).rejects.toThrow('boom');
  expect(retries).toEqual([1, 2, 3]);
  expect(clock.time).toBeGreaterThanOrEqual(700);
});

test('a healthy minute resets the count', async () => {
  const { run, retries, clock } = rig(2);
  const runs = [0, 0, 60_000, 0, 0];
  await expect(run(() => clock.sleep(runs.shift()).then(failing))).rejects.toThrow('boom');
  expect(retries).toEqual([1, 2, 1, 2]);
});

test('the signal ends a back-off, with no further run', async () => {
  const { run, retries, clock, stop } = rig(5);
  clock.after(50, () => stop.abort());
  await run(failing);
  expect([retries, clock.time]).toEqual([[1], 50]);
});

test('after the signal an AbortError is a clean stop, and another error is not', async () => {
  const clean = rig(5);
  clean.clock.after(1, () => clean.stop.abort());
  await expect(clean.run(() => untilAborted(clean.stop.signal))).resolves.toBeUndefined();
  const unclean = rig(5);
  unclean.clock.after(1, () => unclean.stop.abort());
  await expect(unclean.run(() => untilAborted(unclean.stop.signal).catch(failing))).rejects.toThrow(
    'boom',
  );
});

test('an AbortError before the signal is a failure', async () => {
  await expect(rig(0).run(() => AbortSignal.abort().throwIfAborted())).rejects.toMatchObject({
    name: 'AbortError',
  });
});
