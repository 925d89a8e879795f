import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { requestFor } from '../support/http-clients.js';
import { launch } from '../support/launch.js';

async function started(config = {}, launchOptions = {}) {
  const app = launch('undeclared', config, launchOptions);
  const port = await app.ready();
  const get = async (path) =>
    (await fetch(`http://127.0.0.1:${port}${path}`, { headers: { connection: 'close' } })).text();
  return { app, port, get };
}

describe('a call that an answered request has left running', () => {
  test("ends before Flush, its provider's hooks and the database", async () => {
    const { app, get } = await started();
    await get('/send/a');
    await app.terminateUntil('drain');
    expect(await app.waitForOutput(/Waiting for .*/)).toMatch(
      /^Waiting for running calls \[Mail\.send\]/,
    );
    app.open('a');
    await app.expectExit(0);
    app.expectOrder('wrote a', 'phase flush', 'mail closed', 'database closed');
    expect(app.output).toContain('all clean');
  });

  test('is named if it hangs, in the log and the termination log, and the rest still runs', async () => {
    const terminationLog = join(scratchFolder(), 'log');
    const { app, get } = await started({ options: { timeout: '1s', terminationLog } });
    await get('/send/a');
    app.kill();
    await app.expectExit(1);
    expect(app.report).toMatchObject({ clean: false, failed: true, stillRunning: ['Mail.send'] });
    for (const text of [app.output, readFileSync(terminationLog, 'utf8')]) {
      expect(text).toContain('steps; cut: Mail.send');
      expect(text).toMatch(/Mail\.send: cut, as it had not ended/);
      expect(text).not.toMatch(/raise|stopFirst|ignore/);
    }
    expect(app.said).toContain('database closed');
  });

  test('gets its reply out on an event stream, which then ends', async () => {
    const { app, port, get } = await started({ options: { timeout: '10m' } });
    const events = await fetch(`http://127.0.0.1:${port}/events`);
    await get('/tool/a');
    await app.terminateUntil('intake');
    app.open('a');
    expect(await events.text()).toBe('data: open\n\ndata: a\n\n');
    await app.expectExit(0);
  });

  test('holds an event stream open for a fifth of timeout only, and is awaited beyond it', async () => {
    const { app, port, get } = await started({ options: { timeout: '6s', reserve: 0 } });
    const events = await fetch(`http://127.0.0.1:${port}/events`);
    await get('/send/a');
    app.kill();
    await events.text();
    app.open('a');
    await app.expectExit(0);
    expect(app.report.clean).toBe(true);
  });

  test('is an unhandled rejection if it rejects', async () => {
    const { app, get } = await started({ options: { handleCrashes: false } });
    await get('/send/rejects');
    app.open('rejects');
    await app.expectExit(1);
    expect(app.stderr).toMatch(/Error: bounced\n +at /);
  });
});

describe('a loop', () => {
  test('is told to stop, and then ends its round before what it injects closes', async () => {
    const { app } = await started({ loops: ['flagged'] });
    app.kill();
    await app.waitFor('told to stop');
    await app.settle();
    app.open('round');
    await app.expectExit(0);
    app.expectOrder('told to stop', 'wrote round', 'mail closed', 'database closed');
    expect(app.report.clean).toBe(true);
  });

  test('leaves a call of its provider the time to end before the hook', async () => {
    const { app, get } = await started({ loops: ['sleeps'], options: { timeout: '10m' } });
    await get('/notify/a');
    await app.terminateUntil('drain');
    app.open('a');
    await app.expectExit(0);
    app.expectOrder('wrote a', 'told to stop');
  });

  test('may spend its last round in another provider', async () => {
    const { app } = await started({ loops: ['delegates'] });
    app.kill();
    await app.waitFor('began round');
    await app.settle();
    app.open('round');
    await app.expectExit(0);
    app.expectOrder('wrote round', 'mail closed');
    expect(app.report.clean).toBe(true);
  });

  test('that nothing stops does not hold Drain, is named, and leaves the exit code 0', async () => {
    const { app } = await started({ loops: ['sleeps', 'spins'], options: { timeout: '10m' } });
    app.kill();
    await app.expectExit(0);
    expect(app.output).toMatch(/Poller\.sleeps, .*Poller\.spins: a loop .*@BackgroundWorker/);
    expect(app.output).not.toContain('all clean');
  });
});

test('an exception that nothing catches during the shutdown is named in the summary', async () => {
  const { app, get } = await started();
  await get('/send/rejects');
  await app.terminateUntil('drain');
  app.open('rejects');
  await app.expectExit(1);
  expect(app.output).toMatch(/SIGTERM\) took .* steps; crashed: bounced\n/);
  expect(app.report).toMatchObject({ clean: false, failed: true });
});

describe('at the exit', () => {
  test('timers and child processes are counted, and change neither the verdict nor the code', async () => {
    const { app, get } = await started();
    await get('/leave');
    app.kill();
    await app.expectExit(0);
    expect(app.output).toContain('all clean\n');
    expect(app.report.leftAtExit).toMatchObject({ timers: 2, childProcesses: 1 });
  });

  // From Node 26 on, nothing shows a `readFile()` from before the signal.
  const starters = parseInt(process.versions.node) < 26 ? ['a hook', 'a request'] : ['a hook'];

  test.each(
    starters.flatMap((by) => [
      [by, 'ends', /> read\n.*all clean\n/s],
      [by, 'hangs', /all clean\n.*"fileOperations":1/s],
    ]),
  )('a file operation of %s that %s gets a moment', async (by, outcome, summary) => {
    const pipe = join(scratchFolder(), 'pipe');
    execFileSync('mkfifo', [pipe]);
    const { app, get } = await started();
    await get(`/read?${new URLSearchParams({ pipe, by })}`);
    await app.terminateUntil('final');
    // Node itself does not exit while one of its threads is blocked.
    if (outcome === 'hangs') await app.waitForOutput(summary);
    await writeFile(pipe, '');
    await app.expectExit(0);
    expect(app.output).toMatch(summary);
  });

  test('a chain of appends that a hook has left running is written whole', async () => {
    const file = join(scratchFolder(), 'lines');
    const { app, get } = await started();
    await get(`/append?${new URLSearchParams({ file })}`);
    app.kill();
    await app.expectExit(0);
    expect(readFileSync(file, 'utf8').match(/\n/g)).toHaveLength(200);
  });
});

describe('an outbound request that nobody awaits', () => {
  async function remote(create = createServer) {
    const server = create().listen(0, '127.0.0.1');
    server.on('connection', (socket) => afterTest(() => socket.destroy()));
    afterTest(() => server.close());
    await once(server, 'listening');
    const host = `127.0.0.1:${server.address().port}`;
    const arrival = once(server, 'request').then(([, response]) => response);
    return { server, host, url: `http://${host}/secret?token=secret`, arrival };
  }

  test.each([
    ['fetch', 'POST', 'drain'],
    ['axios', 'PUT', 'drain'],
    ['HttpService', 'GET', 'flush'],
    ['node', 'POST', 'drain'],
  ])('from %s, a %s, gets its answer in %s', async (client, method, phase) => {
    const [{ app, get }, { url, arrival }] = await Promise.all([started(), remote()]);
    await get(`/call/${client}?${new URLSearchParams({ url, method })}`);
    const response = await arrival;
    await app.terminateUntil(phase);
    expect(app.said.findLast((line) => line.startsWith('phase'))).toBe(`phase ${phase}`);
    response.end('done');
    await app.expectExit(0);
    expect(app.said).toContain('answered');
    expect(app.report.clean).toBe(true);
  });

  test('that is a long poll or a read does not hold Drain, and is named by method and host', async () => {
    const [poll, read] = await Promise.all([remote(), remote()]);
    const { app, get } = await started({ startsPoll: poll.url, options: { timeout: '10m' } });
    await get(`/call/axios?${new URLSearchParams({ url: read.url, method: 'GET' })}`);
    await Promise.all([poll.arrival, read.arrival]);
    app.kill();
    await app.expectExit(0);
    expect(app.report.stillRunning).toEqual([`POST ${poll.host}`, `GET ${read.host}`]);
    expect(app.output).not.toContain('secret');
  });

  test('that is a long poll is not awaited as a connection once it has had its time', async () => {
    const [{ app, get }, { url, arrival }] = await Promise.all([
      started({ options: { timeout: '4s' } }),
      remote(),
    ]);
    await get(`/call/fetch?${new URLSearchParams({ url, method: 'POST' })}`);
    await arrival;
    app.kill();
    await app.expectExit(1);
    expect(app.step('connections')?.durationMs ?? 0).toBeLessThan(400);
  });

  test('to the address of a long poll is awaited all the same', async () => {
    const { url, arrival, server } = await remote();
    const { app, get } = await started({ startsPoll: url });
    (await arrival).end();
    const second = once(server, 'request');
    await get(`/call/fetch?${new URLSearchParams({ url, method: 'POST' })}`);
    const [, response] = await second;
    await app.terminateUntil('drain');
    response.end();
    await app.expectExit(0);
    app.expectOrder('answered', 'phase flush');
  });

  const [major] = process.versions.node.split('.').map(Number);
  test.each([['fetch'], ['node'], ...(major >= 22 ? [['http2'], ['axios2']] : [])])(
    'from %s, whose answer is still arriving, is saved by its last callback',
    async (client) => {
      const create = client.endsWith('2') ? createHttp2Server : createServer;
      const [{ app, get }, { url, arrival }] = await Promise.all([started(), remote(create)]);
      await get(`/stream/${client}?${new URLSearchParams({ url })}`);
      const response = await arrival;
      response.write('first');
      await app.waitFor('streaming');
      await app.terminateUntil('drain');
      response.end('last');
      await app.expectExit(0);
      app.expectOrder('wrote answer', 'phase flush');
      expect(app.report.clean).toBe(true);
    },
  );

  test.each([['unread'], ...(major >= 22 ? [['grpc']] : [])])(
    'whose %s answer stays open holds no hook back',
    async (client) => {
      const { url, host, arrival } = await remote(
        client === 'grpc' ? createHttp2Server : undefined,
      );
      const { app, get } = await started({ options: { timeout: '4s' } });
      await get(`/stream/${client}?${new URLSearchParams({ url })}`);
      (await arrival).write('first');
      await app.waitFor('streaming');
      app.kill();
      await app.expectExit(0);
      expect(app.report.work).toEqual([{ name: `POST ${host}`, cause: 'open-request', count: 1 }]);
    },
  );

  // Of the smaller one no byte is left in the socket, though the parser has stopped.
  test.each([major >= 22 ? 70_000 : 20_000, 1_000_000])(
    'from fetch, whose answer of %i bytes nobody reads, does not hold Drain to its end',
    async (bytes) => {
      const { url, host, arrival } = await remote();
      const { app, get } = await started({ options: { timeout: '10m' } });
      await get(`/call/fetch?${new URLSearchParams({ url, method: 'POST' })}`);
      (await arrival).end(Buffer.alloc(bytes));
      await app.waitFor('answered');
      app.kill();
      await app.expectExit(0);
      expect(app.report.work).toEqual([{ name: `POST ${host}`, cause: 'open-request', count: 1 }]);
    },
  );

  test.each([
    ['is read slowly', 'slowly', 2_000_000, 0],
    ['pauses', 'fetch', 1, 4500],
  ])('from fetch, whose answer %s for seconds, is awaited', async (_, client, bytes, pauseMs) => {
    const [{ app, get }, { url, arrival }] = await Promise.all([
      started({ options: { timeout: '10m' } }),
      remote(),
    ]);
    await get(`/stream/${client}?${new URLSearchParams({ url })}`);
    const response = await arrival;
    response.write(Buffer.alloc(bytes));
    await app.waitFor('streaming');
    await app.terminateUntil('drain');
    await sleep(pauseMs);
    response.end();
    await app.expectExit(0);
    app.expectOrder(client === 'slowly' ? 'read most' : 'wrote answer', 'phase flush');
  });

  test('that is an open stream gives an interval no time to meet the closed database', async () => {
    const { url, arrival } = await remote();
    const { app, get } = await started();
    await get(`/call/node?${new URLSearchParams({ url, method: 'GET' })}`);
    (await arrival).write('first');
    await app.waitFor('answered');
    await get('/interval');
    app.kill();
    await app.expectExit(0);
    expect(app.report.work).toMatchObject([{ cause: 'open-request' }]);
  });
});

describe.each(['express', 'fastify'])('on %s', (platform) => {
  async function leavePolls({ app, port }, count) {
    for (let left = 0; left < count; left += 50) {
      const expected = app.said.length + 50;
      const sockets = Array.from({ length: 50 }, () => connect(port, '127.0.0.1'));
      for (const socket of sockets) socket.write(requestFor('/poll'));
      while (app.said.length < expected) await once(app.child.stdout, 'data');
      for (const socket of sockets) socket.destroy();
    }
  }

  test('long polls whose clients have left hold neither memory nor the shutdown', async () => {
    const server = await started(
      { platform, options: { timeout: '5s' } },
      { command: [process.execPath, '--expose-gc'] },
    );
    await leavePolls(server, 200);
    const warm = await server.get('/heap');
    await leavePolls(server, 500);
    // One that is retained takes over 10,000 bytes.
    expect(((await server.get('/heap')) - warm) / 500).toBeLessThan(2000);
    await leavePolls(server, 50);
    server.app.kill();
    await server.app.expectExit(0);
    expect(server.app.output).toMatch(/steps; can never end: .*Mail\.wait.*GET \/poll/);
  });

  test('a response that a handler has only stored is no work once its client has left', async () => {
    const { app, port } = await started({ platform, options: { timeout: '1h' } });
    const socket = connect(port, '127.0.0.1');
    socket.write(requestFor('/subscribe'));
    await app.waitFor('subscribed');
    socket.destroy();
    await app.waitFor('subscriber left');
    app.kill();
    await app.expectExit(0);
    expect(app.report.clean).toBe(true);
  });

  test('a request that has crashed is cut and named after a fifth of timeout, and another still finishes', async () => {
    const { app, get } = await started({ platform, options: { timeout: '5s' } });
    const other = get('/work/a');
    await app.waitFor('began a');
    const crashed = get('/crash').catch(() => 'cut');
    await app.waitFor('phase intake');
    app.open('a');
    expect([await other, await crashed]).toEqual(['a', 'cut']);
    await app.expectExit(1);
    expect(app.step('http').error).toBe('timed out after 1 s, waiting for GET /crash');
  });
});
