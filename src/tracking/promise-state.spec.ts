import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { isPending } from './promise-state.js';

const rejected = Promise.reject(new Error('boom'));
rejected.catch(() => {});
class Query extends Promise {}

test.each([
  ['a pending promise', new Promise(() => {}), true],
  ['one that follows a pending one', (async () => new Promise(() => {}))(), true],
  ['a pending one of a subclass', new Query(() => {}), true],
  ['a rejected one', rejected, false],
  ['one whose value is null', Promise.resolve(null), false],
  ['one whose value is the text <pending>', Promise.resolve('<pending>'), false],
  ['one whose value holds a pending one', Promise.resolve([new Promise(() => {})]), false],
])('%s', (_, promise, expected) => {
  expect(isPending(promise)).toBe(expected);
});

test("the application's defaults for inspect() change nothing", () => {
  const defaults = { ...inspect.defaultOptions };
  inspect.defaultOptions = { colors: true, depth: 0, maxArrayLength: 0 };
  const result = isPending(new Promise(() => {}));
  inspect.defaultOptions = defaults;
  expect(result).toBe(true);
});
