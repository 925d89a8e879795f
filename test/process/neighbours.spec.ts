import { once } from 'node:events';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { json } from 'node:stream/consumers';
import { describe, expect, test } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { certificate } from '../support/http-clients.js';
import { launch } from '../support/launch.js';

async function started(neighbour, config = {}, launchOptions = {}) {
  const app = launch('neighbours', { neighbour, ...config }, launchOptions);
  const port = await app.ready();
  const get = async (path) =>
    (await fetch(`http://127.0.0.1:${port}${path}`, { headers: { connection: 'close' } })).text();
  return { app, get };
}

describe('another SIGTERM listener', () => {
  test.each([0, 3])(
    'that calls process.exit(%i) is postponed, and its code is kept',
    async (code) => {
      const { app, get } = await started('exits', { code });
      const response = get('/work');
      await app.waitFor('began request');
      await app.terminateUntil('intake');
      app.open('request');
      expect(await response).toBe('request');
      await app.expectExit(code);
      expect(app.said).toContain('database closed');
      expect(app.output.match(/called process\.exit\(\d\)\. That is postponed/g)).toHaveLength(1);
    },
  );

  test.each([
    ['exits in', 'closes the server'],
    ['awaits', 'awaits the server'],
  ])('that %s the callback of server.close() goes on before the hooks', async (_, neighbour) => {
    const { app, get } = await started(neighbour);
    const response = get('/work');
    await app.waitFor('began request');
    await app.terminateUntil('intake');
    app.open('request');
    expect(await response).toBe('request');
    await app.expectExit(0);
    app.expectOrder('wrote request', 'returned', 'database closed');
    expect(app.report.clean).toBe(true);
  });

  test('that calls process.exit(0) more than a second later is postponed too', async () => {
    const { app, get } = await started('exits late');
    const response = get('/work');
    await app.waitFor('began request');
    app.kill();
    await app.waitFor('returned');
    app.open('request');
    expect(await response).toBe('request');
    await app.expectExit(0);
  });

  test('that exits is postponed again when the signal comes twice, as through npm', async () => {
    const { app, get } = await started('exits', { code: 0 });
    const response = get('/work');
    await app.waitFor('began request');
    await app.terminateUntil('intake');
    await app.terminateUntil('intake');
    app.open('request');
    expect(await response).toBe('request');
    await app.expectExit(0);
  });

  test('that returns a promise finds the database open, even if another has exited', async () => {
    const { app } = await started('saves');
    await app.terminateUntil('drain');
    app.open('state');
    await app.expectExit(0);
    app.expectOrder('wrote state', 'phase flush', 'database closed');
    expect(app.report.clean).toBe(true);
  });

  test('whose promise outlasts its few seconds is named', async () => {
    const { app } = await started('saves', { options: { timeout: '1s' } });
    app.kill();
    await app.expectExit(0);
    expect(app.report.work).toEqual([
      { name: 'SIGTERM listener', cause: 'ran-beside-hook', count: 1 },
    ]);
  });

  test('is not waited for once it has called process.exit()', async () => {
    const { app } = await started('exits and lingers', { options: { timeout: '10m' } });
    app.kill();
    await app.expectExit(0);
    expect(app.report.clean).toBe(true);
  });

  test("that starts OpenTelemetry's flush gets its spans to a distant collector", async () => {
    const spans = [];
    const collector = createServer(certificate, async (request, response) => {
      spans.push(
        ...(await json(request)).resourceSpans[0].scopeSpans[0].spans.map(({ name }) => name),
      );
      response.end('{}');
    });
    const distance = createTcpServer({ pauseOnConnect: true }, (socket) =>
      setTimeout(() => collector.emit('connection', socket), 300),
    ).listen(0, '127.0.0.1');
    afterTest(() => distance.close());
    await once(distance, 'listening');
    const url = `https://127.0.0.1:${distance.address().port}/v1/traces`;
    const exporter = { url, httpAgentOptions: { ca: certificate.cert, servername: 'localhost' } };
    // The wait for outbound requests would save them too.
    const { app } = await started('traces', { exporter, options: { runningCalls: false } });
    app.kill();
    await app.expectExit(0);
    expect(spans).toEqual(['a', 'b', 'c']);
  });

  test('runs its code after await app.close()', async () => {
    const { app } = await started('closes', { options: { timeout: '10m' } });
    app.kill();
    await app.waitForOutput(/^report /m);
    await app.settle();
    app.open('after close');
    await app.expectExit(0);
    app.expectOrder('database closed', 'after close');
  });

  test('that raises its signal again, a while later, is not taken for a second Ctrl+C', async () => {
    const { app, get } = await started('raises');
    const response = get('/work');
    await app.waitFor('began request');
    app.kill('SIGINT');
    await app.waitFor('raised');
    await app.settle();
    app.open('request');
    expect(await response).toBe('request');
    await app.expectExit(0);
  });

  test('that never ends is not waited for beyond the deadline', async () => {
    const { app } = await started('never ends', { options: { timeout: '500ms' } });
    app.kill();
    await app.expectExit(0);
  });
});

describe('another uncaughtException listener', () => {
  test('that logs and returns keeps the service running', async () => {
    const { app, get } = await started('logs');
    await get('/crash');
    await app.waitFor('logged');
    app.open('request');
    expect(await get('/work')).toBe('request');
    app.kill();
    await app.expectExit(0);
    expect(app.report.reason.kind).toBe('signal');
  });

  test('is overruled by handleCrashes: true', async () => {
    const { app, get } = await started('logs', { options: { handleCrashes: true } });
    await get('/crash');
    await app.expectExit(1);
    app.expectOrder('logged', 'database closed');
  });

  test.each([undefined, true])(
    'that reports and exits gets its report out, and the work drains (handleCrashes: %s)',
    async (handleCrashes) => {
      const { app, get } = await started('reports', { options: { handleCrashes } });
      const response = get('/work');
      await app.waitFor('began request');
      await get('/crash');
      await app.waitFor('reporting');
      if (!handleCrashes) app.open('report');
      await app.waitFor('phase intake');
      app.open('request');
      expect(await response).toBe('request');
      await app.waitFor('phase drain');
      await app.settle();
      app.open('report');
      await app.expectExit(1);
      app.expectOrder('reported', 'database closed');
    },
  );

  test("that calls app.close() does not make a hook's exit its own", async () => {
    const { app, get } = await started('closes after a crash');
    await get('/crash');
    await app.expectExit(4);
    expect(app.said).not.toContain('returned');
  });
});

test('an application in a worker thread says how to forward a signal, and that works', async () => {
  const { app } = await started(undefined, { inThread: true });
  expect(
    app.output.match(/runs in a worker thread.*\n.*worker\.postMessage.*\n.*parentPort\.on/g),
  ).toHaveLength(1);
  app.kill();
  await app.expectExit(0);
  expect(app.said).toContain('database closed');
});
