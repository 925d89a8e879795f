import { once } from 'node:events';
import { describe, expect, test } from '@jest/globals';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { freePort } from '../../scripts/free-port.js';
import { afterTest } from '../support/cleanup.js';
import { untilRefused } from '../support/http-clients.js';
import { launch } from '../support/launch.js';

/** Each gives `send`, which resolves with the reply, and `farewell`: true if it was sent elsewhere. */
const CLIENTS = {
  async ws(port) {
    const socket = new WebSocket(`ws://127.0.0.1:${port}`);
    afterTest(() => socket.terminate());
    await once(socket, 'open');
    const replies = [];
    socket.on('message', (text) => replies.push(JSON.parse(text).data));
    return {
      replies,
      sendOnly: (event, data) => socket.send(JSON.stringify({ event, data })),
      async send(event, data) {
        socket.send(JSON.stringify({ event, data }));
        return JSON.parse((await once(socket, 'message'))[0]).data;
      },
      farewell: once(socket, 'close').then(([code]) => code === 1001),
    };
  },
  'socket.io': (port) => socketIo(port, 'websocket'),
  'socket.io polling': (port) => socketIo(port, 'polling'),
};

async function socketIo(port, transport) {
  const socket = io(`http://127.0.0.1:${port}`, {
    transports: [transport],
    reconnectionDelay: 10,
    forceNew: true,
  });
  afterTest(() => socket.close());
  const next = (event, emitter = socket) => new Promise((resolve) => emitter.once(event, resolve));
  await next('connect');
  const replies = [];
  return {
    replies,
    sendOnly: (event, data) => socket.emit(event, data, (reply) => replies.push(reply)),
    send: (event, data) => Promise.race([socket.emitWithAck(event, data), next('tick')]),
    farewell: next('reconnect_attempt', socket.io).then(() => true),
  };
}

describe.each(Object.keys(CLIENTS))('%s', (kind) => {
  async function connect(config = {}) {
    const app = launch(config.port ? 'gateway.min' : 'gateway', { ws: kind === 'ws', ...config });
    const port = await app.ready();
    return { app, port, ...(await CLIENTS[kind](config.port ?? port)) };
  }

  test.each([
    ['express', false],
    ['fastify', false],
    ['express', true],
  ])(
    'on %s (own port: %s) the reply arrives, and then the client is sent elsewhere',
    async (platform, ownPort) => {
      const port = ownPort ? await freePort() : undefined;
      const { app, send, farewell } = await connect({ platform, port });
      const reply = send('work', 'a');
      await app.waitFor('began a');
      await app.terminateUntil('intake');
      if (ownPort) await untilRefused(port);
      app.open('a');
      expect(await reply).toBe('a');
      expect(await farewell).toBe(true);
      await app.waitFor('began disconnect');
      await app.settle();
      app.open('disconnect');
      await app.expectExit(0);
      app.expectOrder('wrote a', 'wrote disconnect', 'database closed');
      expect(app.step('websockets').status).toBe('ok');
    },
  );

  if (kind !== 'ws') {
    test('the ack of a listener that was bound by hand arrives', async () => {
      const { app, send } = await connect();
      const reply = send('by hand', 'a');
      await app.waitFor('began a');
      await app.terminateUntil('intake');
      app.open('a');
      expect(await reply).toBe('a');
    });
  }

  test('a subscription with no end is no failure', async () => {
    const { app, send, farewell } = await connect({ options: { timeout: '3s' } });
    await send('subscribe', 'all');
    app.open('disconnect');
    app.kill();
    expect(await farewell).toBe(true);
    await app.expectExit(0);
  });

  test('a handler behind an interceptor is waited for longer than a stream', async () => {
    const { app, port, send } = await connect({ options: { timeout: '8s', reserve: 0 } });
    const reply = send('intercepted', 'a');
    await app.waitFor('began a');
    const subscriber = await CLIENTS[kind](port);
    await subscriber.send('subscribe', 'all');
    app.kill();
    await subscriber.farewell;
    app.open('a');
    expect(await reply).toBe('a');
  });

  test('without the integration the database closes under the handler', async () => {
    const { app, send } = await connect({
      options: { timeout: '2s', integrations: { websockets: false } },
    });
    send('work', 'a').catch(() => {});
    await app.waitFor('began a');
    await app.expectLossOf('a');
  });
});

test.each(['ws', 'socket.io'])(
  'each handler of a %s client whose messages overlap gets its reply out',
  async (kind) => {
    const app = launch('gateway', {
      ws: kind === 'ws',
      options: { timeout: '3s' },
      opensAllBut: [],
    });
    const port = await app.ready();
    const { sendOnly, replies, farewell } = await CLIENTS[kind](port);
    let count = 0;
    const timer = setInterval(() => sendOnly('slow', `m${count++}`), 20);
    afterTest(() => clearInterval(timer));
    await app.waitFor('began m3');
    app.kill();
    await farewell;
    await app.expectExit(0);
    const began = app.said.flatMap((line) => /^began (m.*)/.exec(line)?.[1] ?? []);
    expect(replies.toSorted()).toEqual(began.toSorted());
    expect(app.output.match(/were not handled/g)).toHaveLength(1);
  },
);
