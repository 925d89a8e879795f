import { EventEmitter, once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { describe, expect, test } from '@jest/globals';
import { start, stepNamed } from '../support/app-rig.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { certificate } from '../support/http-clients.js';
import { launch } from '../support/launch.js';

/** How slow the server is. A shutdown that does not wait for it has long ended by then. */
const LATENCY_MS = 300;

const REPLIES = {
  hello: (socket) => socket.write('hi'),
  slow: (socket) => sleep(50).then(() => socket.write('row')),
  async subscribe(socket) {
    while (socket.writable) await sleep(3).then(() => socket.write('message'));
  },
  long: (socket) => socket.write(Buffer.alloc(20_000_000)),
};

/** A server that gives its `REPLIES`, and holds all else until `answer()`. */
async function startPeer(transport = 'tcp') {
  const [sockets, events] = [[], new EventEmitter()];
  const serve = (socket) => {
    sockets.push(socket.on('error', () => {}));
    afterTest(() => socket.destroy());
    socket.on('data', (data) => (REPLIES[data] ?? (() => events.emit('query')))(socket));
  };
  const server =
    transport === 'tls' ? tls.createServer(certificate, serve) : net.createServer(serve);
  const path = transport === 'unix' && join(scratchFolder(), 'socket');
  await once(server.listen(path ? { path } : { port: 0, host: '127.0.0.1' }), 'listening');
  afterTest(() => server.close());
  return {
    peer: path ? { path } : { port: server.address().port, host: '127.0.0.1' },
    queried: once(events, 'query'),
    answer: () => sleep(LATENCY_MS).then(() => sockets.forEach((socket) => socket.write('row'))),
  };
}

async function started(config, transport?, launchOptions?) {
  const { peer, ...server } = await startPeer(transport);
  const app = launch('connections', { peer, certificate, ...config }, launchOptions);
  await app.ready();
  return { app, ...server };
}

async function expectSaved({ app, answer }) {
  await app.terminateUntil('flush');
  await answer();
  await app.expectExit(143);
  app.expectOrder('wrote answer', 'phase close');
  expect(app.report).toMatchObject({ clean: true, unansweredConnections: 0 });
}

describe.each([
  ['after', false],
  ['before', true],
])('of the sockets that were opened %s the module was loaded', (_, isEarly) => {
  test.each([
    ['tcp', 'plain'],
    ['tcp', 'new Socket()'],
    ['unix', 'plain'],
    ['tls', 'tls'],
    ['tls', 'upgraded'],
  ])(
    "a client's over %s (%s) gets its answer before anything closes",
    async (transport, socket) => {
      await expectSaved(await started({ scenario: 'asks', socket, isEarly }, transport));
    },
  );

  test("the process's pipes and what a server has accepted are not awaited", async () => {
    const { app } = await started({ scenario: 'writes to others', isEarly });
    app.kill();
    await app.expectExit(143);
    expect(app.report.unansweredConnections).toBe(0);
  });
});

test.each(['asks in parts', 'awaits a greeting', 'converses'])(
  'a client that %s is awaited',
  async (scenario) => expectSaved(await started({ scenario })),
);

test('what a hook has written gets its answer before the exit, and so does the call that this begins', async () => {
  const { app, answer } = await started({ scenario: 'asks in a hook' });
  await app.terminateUntil('final');
  await answer();
  await app.expectExit(143);
  expect(app.said).toContain('answered');
});

test('a connection with no answer is awaited once, is counted, and leaves the shutdown clean', async () => {
  const { app } = await started({ scenario: 'asks', options: { timeout: '8s' } });
  app.kill();
  await app.expectExit(143);
  expect(app.output).toMatch(/all clean; no answer: 127\.0\.0\.1:\d+\n/);
  expect(app.step('connections').durationMs).toBeGreaterThanOrEqual(1000);
  expect(app.step('last calls')?.durationMs ?? 0).toBeLessThan(1000);
});

test('one over a Unix socket is named by its path', async () => {
  const { app } = await started({ scenario: 'asks', options: { timeout: '2s' } }, 'unix');
  app.kill();
  await app.expectExit(143);
  expect(app.output).toMatch(/no answer: \/\S+\/socket\n/);
});

// With this timeout, a write has 0.5 s for its answer, and the time for work is up after 3 s.
describe('a closure that sends queries in turn', () => {
  const options = { timeout: '4s' };

  test.each([undefined, 'in a method'])(
    'is awaited for as long as answers come (a loop polls: %s)',
    async (polls) => {
      const { app } = await started({ scenario: 'asks in turn', rounds: 30, polls, options });
      app.kill();
      await app.expectExit(143);
      app.expectOrder('wrote answer', 'database closed');
      expect(app.report.clean).toBe(true);
    },
  );

  test('is named if it outlasts the time for work', async () => {
    const { app } = await started({ scenario: 'asks in turn', rounds: 1e6, options });
    app.kill();
    await app.expectExit(143);
    expect(app.output).toMatch(/steps; may have been cut: connection to 127\.0\.0\.1:\d+/);
  });

  test('has only its few seconds if runningCalls.ignore names its connection', async () => {
    const { peer } = await startPeer();
    const runningCalls = { ignore: [`connection to 127.0.0.1:${peer.port}`] };
    const app = launch('connections', {
      peer,
      scenario: 'asks in turn',
      rounds: 1e6,
      options: { ...options, runningCalls },
    });
    await app.ready();
    app.kill();
    await app.expectExit(143);
    expect([app.report.clean, app.report.durationMs < 2500]).toEqual([true, true]);
  });

  test.each(['in a method', 'in a closure'])(
    'is a poller if it has run since the start-up %s',
    async (polls) => {
      const { app } = await started({
        scenario: 'asks in a hook',
        polls,
        options: { timeout: '10m' },
      });
      await app.terminateUntil('close');
      expect(app.said).not.toContain('wrote answer');
    },
  );
});

test('what a server pushes has no time to fill a buffer that has been flushed', async () => {
  const { app } = await started({ scenario: 'subscribes' });
  await app.waitFor('receiving');
  app.kill();
  await app.expectExit(143);
  const steps = app.report.steps.map(({ name }) => name);
  expect(steps.slice(steps.indexOf('flush'))).not.toContain('connections');
  // In the 3 s of a wait, a thousand would arrive.
  expect(Number((await app.waitFor(/^left/)).slice(5))).toBeLessThan(100);
});

test('an answer that arrives in many parts is read whole', async () => {
  const { app } = await started({ scenario: 'reads a long answer' });
  app.kill();
  await app.expectExit(143);
  app.expectOrder('wrote answer', 'phase close');
});

test('the query of a request that was cut is not awaited again', async () => {
  const { app } = await started({
    scenario: 'asks in a request',
    options: { timeout: '4s' },
  });
  app.kill();
  await app.expectExit(1);
  expect([app.step('connections'), app.report.unansweredConnections]).toEqual([undefined, 1]);
});

test('with runningCalls: false it is neither awaited nor counted', async () => {
  const { app, queried } = await started({ scenario: 'asks', options: { runningCalls: false } });
  await queried;
  app.kill();
  await app.expectExit(143);
  expect(app.report.unansweredConnections).toBe(0);
});

test.each([[undefined], ['SIGTERM']])(
  "a testing module's close(%s) does not wait for it",
  async (signal) => {
    const [{ peer, queried }, { app, shutdown }] = await Promise.all([startPeer(), start()]);
    const socket = net.connect(peer).on('error', () => {});
    socket.write('query');
    await queried;
    await app.close(signal);
    expect([
      shutdown.report.unansweredConnections,
      stepNamed(shutdown.report, 'connections'),
    ]).toEqual([0, undefined]);
  },
);

test('no socket that has closed is held', async () => {
  const command = [process.execPath, '--expose-gc'];
  const { app } = await started({ scenario: 'closes' }, 'tcp', { command });
  expect(await app.waitFor(/^retained/)).toBe('retained 0');
});

test('before a shutdown a socket is as on Nest alone', async () => {
  const [alone, withModule] = await Promise.all(
    [false, true].map(async (hasModule) => {
      const { app } = await started({ scenario: 'observes', hasModule });
      return JSON.parse((await app.waitFor(/^seen/)).slice(5));
    }),
  );
  expect(withModule).toEqual(alone);
  expect(alone.slice(3, 6)).toEqual([true, 'hi', null]);
});
