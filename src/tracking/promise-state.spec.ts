import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { transformSync } from 'esbuild';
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

test("reading a promise's state runs no getter of the promise or of its class", () => {
  const read = [];
  class Lazy extends Promise {
    get rows() {
      return read.push('rows');
    }
  }
  const promise = Object.defineProperty(Lazy.resolve(), 'sql', { get: () => read.push('sql') });
  Object.defineProperty(promise, 'next', { value: new Promise(() => {}) });
  expect([isPending(promise), read]).toEqual([false, []]);
});

test('a promise that was polled is collected, even while V8 optimizes the polling', () => {
  const source = readFileSync(new URL('promise-state.ts', import.meta.url), 'utf8');
  const program = `${source}
    import { writeSync } from 'node:fs';
    import { setImmediate } from 'node:timers/promises';
    // Async hooks put symbols on each promise.
    const held = [Object.assign(new Promise(() => {}), { [Symbol()]: 1 })];
    const ref = new WeakRef(held[0]);
    const poll = () => isPending(held[0]);
    for (let count = 0; count < 20_000; count++) poll();
    held.length = 0;
    await setImmediate();
    gc();
    writeSync(1, ref.deref() ? 'kept' : 'collected');
    // An exit would wait for the compiler.
    process.kill(process.pid, 'SIGKILL');`;
  // With these flags, every optimization that begins is still going on at the end.
  const flags = [
    '--concurrent-recompilation-delay=60000',
    '--concurrent-recompilation-queue-length=1000',
  ];
  const { stdout } = spawnSync(process.execPath, [...flags, '--expose-gc', '--input-type=module'], {
    input: transformSync(program, { loader: 'ts' }).code,
    encoding: 'utf8',
  });
  expect(stdout).toBe('collected');
});
