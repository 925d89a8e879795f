import { once } from 'node:events';
import { Agent, get as request } from 'node:http';
import { describe, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { start } from '../support/app-rig.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';

async function after(path, config = {}) {
  const app = launch('missed', config);
  const url = `http://127.0.0.1:${await app.ready()}${path}`;
  return { app, url, response: await fetch(url, { headers: { connection: 'close' } }) };
}

test.each([{}, { platform: 'fastify' }, { excludes: true }])(
  'a call that a class middleware begins after the response is awaited, with %j',
  async (config) => {
    const { app } = await after('/audited', config);
    await app.waitFor('began audit');
    await app.terminateUntil('drain');
    app.open('audit');
    await app.expectExit(0);
    app.expectOrder('wrote audit', 'phase flush');
  },
);

test.each(['events', 'commands', 'a helper'])(
  'a saga through %s goes on beyond a fifth of timeout',
  async (through) => {
    const { app } = await after('/saga', { through, options: { timeout: '4s' } });
    app.kill();
    await app.expectExit(0);
    app.expectOrder('wrote saga', 'phase flush');
    expect(app.report.clean).toBe(true);
  },
);

// With this timeout, a timer is awaited if it is due within 1.5 s.
describe('a timer in the field of a provider with no hook', () => {
  async function shutDown(config) {
    const { app } = await after('/touch', {
      options: { timeout: '7500ms' },
      debounceMs: 1500,
      ...config,
    });
    app.kill();
    await app.expectExit(0);
    return app;
  }

  test.each(['plain', 'many'])('is awaited, with the call that it begins (%s)', async (timers) => {
    const app = await shutDown({ timers });
    app.expectOrder('wrote a', 'phase flush', 'cache closed');
    expect(app.output).toContain('all clean\n');
  });

  test.each(['again', 'refreshed'])(
    'that sets itself again is awaited once (%s)',
    async (timers) => {
      expect(
        (await shutDown({ timers, debounceMs: 1000 })).said.filter((line) => line === 'tick'),
      ).toHaveLength(1);
    },
  );

  test.each([
    [{ debounceMs: 4000 }, '; left at the exit: timer of Debouncer'],
    [{ timers: 'interval' }, '; left at the exit: timer of Debouncer'],
    [{ hasHook: true }, '; left at the exit: timer of Debouncer'],
    [{ timers: 'unref' }, ''],
    [{ timers: 'driver' }, ''],
  ])('is not awaited with %j, and the summary ends in "%s"', async (config, ending) => {
    const app = await shutDown(config);
    expect(app.said.join()).not.toMatch(/wrote a|driver/);
    expect(app.output).toContain(`all clean${ending}\n`);
  });

  test('is not awaited in a test', async () => {
    @Injectable()
    class Debouncer {
      timer = setTimeout(() => (this.hasFired = true), 1400);
    }
    const { app } = await start({ providers: [Debouncer] });
    const debouncer = app.get(Debouncer);
    afterTest(() => clearTimeout(debouncer.timer));
    await app.close('SIGTERM');
    expect(debouncer.hasFired).toBeUndefined();
  });
});

// With this timeout, a stream that waited for the worker would outlast the test.
test('an event stream does not wait for a background worker', async () => {
  const { app, response } = await after('/events', {
    hasWorker: true,
    options: { timeout: '10m' },
  });
  app.kill();
  expect(await response.text()).toBe('data: open\n\n');
  await app.expectExit(0);
});

const COOKIES = [
  ['Set-Cookie', 'a'],
  ['Connection', 'keep-alive'],
  ['Set-Cookie', 'b'],
];

test.each([[COOKIES.flat()], [COOKIES]])(
  'with the headers %j, the next request of the readiness delay is served',
  async (headers) => {
    const app = launch('missed', {
      headers,
      platform: 'fastify',
      options: { timeout: '10m', readinessDelay: '1m' },
    });
    const port = await app.ready();
    await app.terminateUntil('announce');
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    afterTest(() => agent.destroy());
    for (let round = 0; round < 2; round++) {
      const [response] = await once(
        request({ host: '127.0.0.1', port, path: '/headers', agent }),
        'response',
      );
      expect(response.headers).toMatchObject({ connection: 'close', 'set-cookie': ['a', 'b'] });
      await once(response.resume(), 'end');
    }
  },
);

describe('a script', () => {
  test.each([
    [60_000, 1],
    [100, 0],
  ])(
    'that calls process.exit(0) after SIGTERM and a call of %i ms exits with %i',
    async (saveMs, code) => {
      const app = launch('missed', {
        script: 'after a signal',
        exits: true,
        saveMs,
        options: { timeout: '2s' },
      });
      await app.waitFor('waiting');
      app.kill();
      await app.expectExit(code);
    },
  );

  test.each([{}, { exits: true }, { listens: true }])(
    'whose last flush throws exits with 1, with %j',
    async (config) => {
      await launch('missed', { script: true, flushFails: true, ...config }).expectExit(1);
    },
  );

  test('gives a call the time of a deploy, and a server that has listened only 2 s', async () => {
    const [script, server] = [false, true].map((listens) =>
      launch('missed', { script: true, saveMs: 3000, listens }),
    );
    await script.expectExit(0);
    script.expectOrder('wrote row', 'database closed');
    await server.expectExit(1);
    expect(server.report.work).toMatchObject([{ name: 'Script.save', cause: 'work-cut' }]);
  });

  // With this timeout, a shutdown that waited for its own caller would outlast the test.
  test('may await app.close() in a method of a provider', async () => {
    const app = launch('missed', { script: 'in a method', options: { timeout: '10m' } });
    await app.expectExit(0);
    expect(app.said).toContain('went on');
  });
});
