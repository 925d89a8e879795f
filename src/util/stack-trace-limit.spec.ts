import { afterEach, expect, test } from '@jest/globals';
import { withLongerStacks } from './stack-trace-limit.js';

const { stackTraceLimit } = Error;
afterEach(() => void (Error.stackTraceLimit = stackTraceLimit));
const limit = () => Error.stackTraceLimit;

test.each([
  [10, 15],
  [9, 9],
  [11, 11],
  [0, 0],
  [Infinity, Infinity],
])('a limit of %d is %d in two nested calls, and is restored after an error', (before, inside) => {
  Error.stackTraceLimit = before;
  expect(withLongerStacks(2, () => withLongerStacks(3, limit))).toBe(inside);
  expect(() => withLongerStacks(2, () => JSON.parse('{'))).toThrow('JSON');
  expect(limit()).toBe(before);
});

test('a limit that is set during the call stays', () => {
  Error.stackTraceLimit = 10;
  withLongerStacks(2, () => (Error.stackTraceLimit = 50));
  expect(limit()).toBe(50);
});

test('a raised limit that is saved, and restored later, does not grow', () => {
  Error.stackTraceLimit = 10;
  for (let round = 0; round < 3; round++) Error.stackTraceLimit = withLongerStacks(2, limit);
  expect(limit()).toBe(12);
});
