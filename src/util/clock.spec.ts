import { afterEach, expect, jest, test } from '@jest/globals';
import { hasFakeTimers } from './clock.js';

const { setTimeout } = globalThis;
afterEach(() => {
  jest.useRealTimers();
  globalThis.setTimeout = setTimeout;
});

test.each([false, true])(
  'fake timers are known (legacy: %s), and get no timer',
  (legacyFakeTimers) => {
    jest.useFakeTimers({ legacyFakeTimers });
    expect([hasFakeTimers(), jest.getTimerCount()]).toEqual([true, 0]);
  },
);

test("a tracer's setTimeout is no fake", () => {
  globalThis.setTimeout = (callback, ms) => setTimeout(() => callback(), ms);
  expect(hasFakeTimers()).toBe(false);
});
