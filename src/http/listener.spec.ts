import 'reflect-metadata';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { acceptLimit, closeListener } from './listener.js';

test("the queue gets a quarter of Intake's time, and none in a bare close()", () => {
  const limits = { timeout: 25_000, reserve: 6250, readinessDelay: 0 };
  const signal = { kind: 'signal', signal: 'SIGTERM' };
  expect(acceptLimit(signal, limits)).toBe(3437.5);
  expect(acceptLimit(signal, { ...limits, readinessDelay: 17_000 })).toBe(1000);
  expect(acceptLimit({ kind: 'close' }, limits)).toBe(0);
});

/** Closes a listener that has accepted none of its `count` clients. Gives its sockets as `close` finds them. */
async function closeWithQueue(count, acceptMs) {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.end()));
  const states = once(server, 'close').then(() => sockets.map(({ readyState }) => readyState));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // From here, each turn polls for I/O and accepts one connection.
  await setImmediate();
  for (let n = 0; n < count; n++) connect(server.address().port, '127.0.0.1').on('error', () => {});
  await closeListener(server, acceptMs);
  return states;
}

test('a server emits close only when the connections from its queue have ended', async () => {
  expect(await closeWithQueue(3, 60_000)).toEqual(['closed', 'closed', 'closed']);
});

test('when the time is up, it fails only if one more turn finds a connection', async () => {
  expect(await closeWithQueue(1, Number.MIN_VALUE)).toEqual(['closed']);
  await expect(closeWithQueue(2, Number.MIN_VALUE)).rejects.toThrow('still arriving');
});
