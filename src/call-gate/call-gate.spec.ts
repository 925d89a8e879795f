import { setImmediate } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import { deferred, forever } from '../../test/support/deferred.js';
import { ShuttingDownError } from '../core/errors.js';
import { CallGate } from './call-gate.js';

test('close() refuses new calls and waits for the replies that are due', async () => {
  const gate = new CallGate();
  const reply = deferred<string>();
  const due = gate.run(() => reply.promise);
  const closed = jest.fn();
  const closing = gate.close().then(closed);
  const late = jest.fn();
  await expect(gate.run(late)).rejects.toThrow(ShuttingDownError);
  await setImmediate();
  expect([gate.pending, closed.mock.calls, late.mock.calls]).toEqual([1, [], []]);
  reply.resolve('paid');
  await closing;
  expect([await due, gate.pending]).toEqual(['paid', 0]);
});

test('at its limit it aborts the calls, and frees callers even of one that ignores its signal', async () => {
  const gate = new CallGate();
  let signal;
  const due = gate.run((given) => ((signal = given), forever()));
  const limit = new AbortController();
  const closing = gate.close(limit.signal);
  expect(signal.aborted).toBe(false);
  limit.abort();
  await closing;
  expect(signal.aborted).toBe(true);
  await expect(due).rejects.toThrow(ShuttingDownError);
});

test('a call that throws rejects, and is no longer due', async () => {
  const gate = new CallGate();
  await expect(gate.run(() => JSON.parse('{'))).rejects.toThrow('JSON');
  expect(gate.pending).toBe(0);
});
