import { once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { WebSocket } from 'ws';
import { scratchFolder } from '../support/cleanup.js';
import { deferred } from '../support/deferred.js';
import {
  HTTP1,
  HTTP2,
  rawSocket,
  requestFor,
  serve,
  untilRefused,
} from '../support/http-clients.js';

/** A drain that waited for its limit, or for the keep-alive timeout, would outlast the test. */
const PATIENT = { timeout: '10m' };

/** Sends SIGTERM, and resolves once the listener has closed and, a turn later, the connections drain. */
async function terminate({ app, port }) {
  app.kill();
  await app.waitFor('phase intake');
  await untilRefused(port);
  await app.settle();
}

describe.each([...HTTP1, ...HTTP2])('%s', (variant) => {
  test('a request in flight finishes, hands on a task, and ends the drain', async () => {
    const http = HTTP1.includes(variant) ? { idleGrace: '5m' } : {};
    const server = await serve(variant, { options: { ...PATIENT, http } });
    const { app } = server;
    const response = server.client().get('/order');
    await app.waitFor('began order');
    await terminate(server);
    app.open('order');
    expect(await response).toMatchObject({ status: 200, body: 'accepted' });
    await app.waitFor('phase drain');
    app.open('follow-up');
    await app.expectExit(0);
    app.expectOrder(
      'wrote order',
      'phase drain',
      'wrote follow-up',
      'database closed',
      'server closed',
    );
  });

  test('a 32 MB response reaches a slow reader whole', async () => {
    const server = await serve(variant, { options: { http: { idleGrace: 0 } } });
    const { stream } = await server.client().open('/big');
    await terminate(server);
    let bytes = 0;
    for await (const chunk of stream) {
      if (bytes >> 20 !== (bytes += chunk.length) >> 20) await setTimeout(10);
    }
    expect(bytes).toBe(32 * 2 ** 20);
    await server.app.expectExit(0);
  });

  test('event streams end cleanly and are unsubscribed, also one that begins late', async () => {
    const server = await serve(variant, { options: PATIENT });
    const { app } = server;
    const { stream } = await server.client().open('/events');
    const late = server.client().get('/events?late=1');
    const events = text(stream);
    await app.waitFor('began events');
    await terminate(server);
    app.open('events');
    expect((await late).status).toBe(200);
    await events;
    await app.expectExit(0);
    app.expectOrder('unsubscribed', 'unsubscribed', 'database closed');
  });

  test('a request that outlasts its time is cut and named by its route', async () => {
    const { app, get } = await serve(variant, { options: { timeout: '1s' } });
    const response = get('/work/hangs?token=secret').catch(() => 'cut');
    await app.waitFor('began hangs');
    app.kill();
    expect(await response).toBe('cut');
    await app.expectExit(1);
    expect(app.step('http').error).toMatch(/^timed out after .*, waiting for GET \/work\/:name$/);
    expect(app.report.work).toContainEqual({
      name: 'GET /work/:name',
      cause: 'work-cut',
      count: 1,
    });
    expect(app.output).not.toContain('secret');
    expect(app.said).toContain('database closed');
  });

  test('sockets that are idle, never send or never shake hands do not hold the shutdown', async () => {
    const server = await serve(variant, { options: PATIENT });
    const silent = await rawSocket(net, {
      host: '127.0.0.1',
      port: server.port,
      allowHalfOpen: true,
    });
    await server.client().get('/fast');
    server.app.kill();
    await server.app.expectExit(0);
    expect(silent.bytesWritten).toBe(0);
  });
});

describe.each(HTTP1)('%s, at the socket', (variant) => {
  test('one that stalls in its headers, or trickles them, does not hold the shutdown', async () => {
    const server = await serve(variant, { options: { ...PATIENT, http: { idleGrace: 100 } } });
    const [stalled, trickling] = [await server.socket(), await server.socket()];
    for (const socket of [stalled, trickling]) socket.write('GET /fast HTTP/1.1\r\nX-Slow: ');
    const drip = setInterval(() => trickling.write('x'), 20).unref();
    server.app.kill();
    await server.app.expectExit(0);
    clearInterval(drip);
  });

  test('an idle one that is reused after the trigger is answered, and told to close', async () => {
    const server = await serve(variant, { options: { ...PATIENT, http: { idleGrace: '5m' } } });
    const client = server.client();
    await client.get('/fast');
    await terminate(server);
    expect(await client.get('/fast')).toMatchObject({
      body: 'ok',
      headers: { connection: 'close' },
    });
    await server.app.expectExit(0);
  });

  test('a slow upload completes', async () => {
    const server = await serve(variant, { tellSockets: true, options: { http: { idleGrace: 0 } } });
    const socket = await server.socket();
    const body = JSON.stringify({ text: 'x'.repeat(5000) });
    socket.write(
      `POST /upload HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n`,
    );
    await server.app.waitFor('request /upload');
    await terminate(server);
    for (const part of body.match(/.{1,1000}/g)) {
      socket.write(part);
      await setTimeout(20);
    }
    expect(await socket.all).toMatch(/^HTTP\/1.1 201 .*\r\n\r\n5000$/s);
    await server.app.expectExit(0);
  });

  test('a client that is answered while it still uploads is not reset', async () => {
    const server = await serve(variant, { options: { ...PATIENT, http: { idleGrace: '5m' } } });
    const socket = await server.socket({ allowHalfOpen: true });
    await terminate(server);
    socket.write('POST /refuse HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n');
    await once(socket, 'end');
    for (let part = 0; part < 20; part++) {
      socket.write('x'.repeat(100_000));
      await setImmediate();
    }
    socket.end();
    expect(await socket.all).toMatch(/^HTTP\/1.1 413 /);
    await server.app.expectExit(0);
  });

  test('pipelined requests that ran are all answered, and one behind the close never runs', async () => {
    const server = await serve(variant, { options: PATIENT });
    const { app } = server;
    const socket = await server.socket({ allowHalfOpen: true });
    socket.write(requestFor('/work/a') + requestFor('/work/b'));
    await app.waitFor('began b');
    await terminate(server);
    socket.write(requestFor('/work/c'));
    await app.waitFor('began c');
    for (const name of ['c', 'a', 'b']) app.open(name);
    await once(socket, 'end');
    socket.end(requestFor('/work/d'));

    const responses = (await socket.all).split('HTTP/1.1 200 OK').slice(1);
    expect(
      responses.map((response) => [response.at(-1), /connection: close/i.test(response)]),
    ).toEqual([
      ['a', false],
      ['b', false],
      ['c', true],
    ]);
    await app.expectExit(0);
    expect(app.said).not.toContain('began d');
  });
});

describe('an idle keep-alive connection', () => {
  test('has its quiet time before the trigger counted towards its grace', async () => {
    const server = await serve('express http', {
      options: { ...PATIENT, http: { idleGrace: '1s' } },
    });
    await server.client().get('/fast');
    // The grace, and the two looks after which a connection is known to be quiet.
    await setTimeout(1600);
    server.app.kill();
    await server.app.expectExit(0);
    expect(server.app.step('http').durationMs).toBeLessThan(1000);
  });

  test('whose slow answer has only just gone out gets the whole grace', async () => {
    const server = await serve('express http', {
      options: { ...PATIENT, http: { idleGrace: '1s' } },
    });
    const response = server.client().get('/work/a');
    await setTimeout(1600);
    server.app.open('a');
    await response;
    server.app.kill();
    await server.app.expectExit(0);
    expect(server.app.step('http').durationMs).toBeGreaterThan(900);
  });
});

describe.each(HTTP2)('%s', (variant) => {
  test('the database stays open for a raw route after its client has left', async () => {
    const server = await serve(variant, { tellSockets: true });
    const { app } = server;
    const client = server.client();
    client.get('/raw').catch(() => {});
    await app.waitFor('began raw');
    client.destroy();
    await app.waitFor('socket closed');
    await terminate(server);
    await app.settle();
    app.open('raw');
    await app.expectExit(0);
    app.expectOrder('wrote raw', 'phase drain');
  });

  test('a session gets GOAWAY during the delay, and its open stream is answered', async () => {
    const { app, client } = await serve(variant, { options: { ...PATIENT, readinessDelay: '1m' } });
    const goAway = deferred();
    const response = client({ onGoAway: goAway.resolve }).get('/work/a');
    await app.waitFor('began a');
    app.kill();
    expect(await goAway.promise).toBe(0);
    app.open('a');
    expect((await response).body).toBe('a');
    expect((await client().get('/fast')).body).toBe('ok');
  });
});

describe.each(['express http', 'fastify http'])('%s', (variant) => {
  test('through the delay readiness is 503, while liveness and other routes are 200', async () => {
    const { app, get } = await serve(variant, {
      options: { ...PATIENT, readinessDelay: '1m' },
      appOptions: { return503OnClosing: true },
    });
    const statuses = () =>
      Promise.all(['/ready', '/live', '/fast'].map(async (path) => (await get(path)).status));
    expect(await statuses()).toEqual([200, 200, 200]);
    app.kill();
    await app.waitFor('phase announce');
    expect(await statuses()).toEqual([503, 200, 200]);
  });

  test('in Kubernetes the listener stays open for the default delay', async () => {
    const env = { KUBERNETES_SERVICE_HOST: 'kubernetes' };
    const { app } = await serve(
      variant,
      { options: { timeout: '2s', terminationLog: false } },
      { env },
    );
    app.kill();
    await app.expectExit(0);
    expect(app.step('http').startMs).toBeGreaterThanOrEqual(498);
  });

  test.each([
    ['/work/handler', 'handler'],
    ['/guard', 'guard'],
    ['/middleware', 'middleware'],
    ['/callback', 'callback'],
    ['/raw', 'raw'],
  ])('the database stays open for %s after its client has left', async (path, name) => {
    const server = await serve(variant, { tellSockets: true });
    const { app } = server;
    const socket = await server.socket();
    socket.write(requestFor(path));
    await app.waitFor(`began ${name}`);
    socket.destroy();
    await app.waitFor('socket closed');
    await terminate(server);
    await app.settle();
    app.open(name);
    await app.expectExit(0);
    app.expectOrder(`wrote ${name}`, 'phase drain', 'database closed');
  });

  test('the database stays open for a handler that is not async when an interceptor has answered', async () => {
    const { app, get } = await serve(variant);
    expect((await get('/intercepted')).body).toBe('gave up');
    await app.terminateUntil('drain');
    app.open('intercepted');
    await app.expectExit(0);
    app.expectOrder('wrote intercepted', 'phase flush', 'database closed');
  });

  test('a download whose client left before it began is no work once its handler has returned', async () => {
    const server = await serve(variant, { tellSockets: true, options: PATIENT });
    const { app } = server;
    const socket = await server.socket();
    socket.write(requestFor('/download'));
    await app.waitFor('began callback');
    socket.destroy();
    await app.waitFor('socket closed');
    app.open('callback');
    app.kill();
    await app.expectExit(0);
    expect(app.report.clean).toBe(true);
  });

  test('a pipelined response whose client has left is not waited for', async () => {
    const server = await serve(variant, { tellSockets: true, options: { timeout: '2s' } });
    const { app } = server;
    const socket = await server.socket();
    socket.write(requestFor('/work/a') + requestFor('/static'));
    await app.waitFor('began static');
    socket.destroy();
    await app.waitFor('socket closed');
    for (const name of ['a', 'static']) app.open(name);
    app.kill();
    await app.expectExit(0);
    expect(app.said).toContain('wrote static');
  });

  test('a stream that answers a POST is a reply, and is waited for', async () => {
    const server = await serve(variant);
    const { stream } = await server.client().open('/completion', { method: 'POST' });
    await terminate(server);
    server.app.open('completion');
    expect(await text(stream)).toBe('data: first\n\ndata: completion\n\n');
    await server.app.expectExit(0);
  });

  test('a WebSocket that no gateway owns is closed with 1001', async () => {
    const { app, port } = await serve(variant, { webSocket: true, options: PATIENT });
    const socket = new WebSocket(`ws://127.0.0.1:${port}`);
    await once(socket, 'message');
    app.kill();
    expect((await once(socket, 'close'))[0]).toBe(1001);
    await app.expectExit(0);
  });

  test("Nest's own options and a handler that calls app.close() cause no loss", async () => {
    const appOptions = { return503OnClosing: true, forceCloseConnections: true };
    const server = await serve(variant, {
      stockHabits: true,
      appOptions,
      options: { readinessDelay: '10ms' },
    });
    const response = server.get('/work/a');
    await server.app.waitFor('began a');
    await terminate(server);
    server.app.open('a');
    expect((await response).body).toBe('a');
    await server.app.expectExit(0);
    server.app.expectOrder('wrote a', 'database closed');
    expect(server.app.report.reason).toEqual({ kind: 'signal', signal: 'SIGTERM' });
  });

  test('a request may call shutdown(), and is answered', async () => {
    const { app, get } = await serve(variant);
    expect((await get('/quit')).body).toBe('bye');
    await app.expectExit(0);
    expect(app.report.reason).toEqual({ kind: 'manual', detail: 'asked to' });
  });

  test('a Unix socket drains', async () => {
    const socketPath = join(scratchFolder(), 'http.sock');
    const { app, client } = await serve(variant, { socketPath });
    const response = client({ socketPath, port: undefined }).get('/work/a');
    await app.waitFor('began a');
    await app.terminateUntil('intake');
    app.open('a');
    expect((await response).body).toBe('a');
    await app.expectExit(0);
  });

  test('versioned routes still work, and memory does not grow with the requests served', async () => {
    const { client, get } = await serve(
      variant,
      {},
      { command: [process.execPath, '--expose-gc'] },
    );
    expect((await get('/versioned', { version: '2' })).body).toBe('two');
    const clients = Array.from({ length: 10 }, (_, index) => client({ keepAlive: index > 0 }));
    const heapAfter = async (requestsEach) => {
      const load = async (one) => {
        for (let n = 0; n < requestsEach; n++) await one.get('/fast');
      };
      await Promise.all(clients.map(load));
      return Number((await get('/heap')).body);
    };
    const warm = await heapAfter(300);
    // A request that is retained takes several thousand bytes.
    expect(((await heapAfter(400)) - warm) / 4000).toBeLessThan(300);
  });
});

test("Fastify's second listener for localhost drains too", async () => {
  const { app, port, client } = await serve('fastify http', { localhost: true });
  const { stream } = await client({ host: '127.0.0.2' }).open('/big');
  app.kill();
  await untilRefused(port, '127.0.0.2');
  await app.settle();
  expect((await text(stream)).length).toBe(32 * 2 ** 20);
  await app.expectExit(0);
});

test("a server that the user has made around Express drains like Nest's own", async () => {
  const server = await serve('express http', { ownServers: true });
  const { stream } = await server.client().open('/big');
  await terminate(server);
  await server.app.settle();
  expect((await text(stream)).length).toBe(32 * 2 ** 20);
  await server.app.expectExit(0);
  expect(server.app.step('own hook').status).toBe('ok');
});
