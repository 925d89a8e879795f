import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, test } from '@jest/globals';
import { usingInternals } from '../../src/nest-compat/self-check.js';
import { patch } from '../../src/util/patch.js';
import { lifecycleOf } from '../../src/nest-compat/nest-patches.js';
import { afterTest } from '../support/cleanup.js';
import { FIXTURES, launch, NEST } from '../support/launch.js';

async function interruptedAt(holdAt, config = {}) {
  const app = launch('start-up', { holdAt, ...config });
  await app.waitFor(`at ${holdAt}`);
  await app.settle();
  app.kill();
  await app.waitForOutput(/Shutting down/);
  return app;
}

describe.each(['express', 'fastify'])('on %s', (platform) => {
  // Until listen() is called, it may be a script.
  test.each([
    ['options', 143],
    ['factory', 143],
    ['onModuleInit', 0],
    ['onApplicationBootstrap', 0],
  ])(
    'a signal during a slow %s waits for it, never listens, and cleans up',
    async (point, code) => {
      const app = await interruptedAt(point, {
        platform,
        options: { timeout: '10m', readinessDelay: '5m' },
      });
      await app.settle();
      expect(app.said).not.toContain('database closed');
      app.open(point);
      await app.expectExit(code);
      app.expectOrder('cache closed', 'connection closed', 'database closed');
      expect(app.said.filter((line) => /^(listening|ready)/.test(line))).toEqual([]);
      const isInitialised = point === 'onApplicationBootstrap';
      expect(app.said.includes('search opened')).toBe(isInitialised);
      expect(/Search\.onModuleDestroy \(close\) failed/.test(app.output)).toBe(!isInitialised);
    },
  );

  test.each([
    ['factory', 'connection', 1],
    ['onModuleInit', 'Cache.onModuleInit', 1],
  ])(
    'a signal during a %s that hangs names it, and cleans up what was built',
    async (point, name, code) => {
      const app = await interruptedAt(point, { platform, options: { timeout: '600ms' } });
      await app.expectExit(code);
      expect(app.step('start-up').error).toContain(
        `waiting for ${name}; the start-up had not ended`,
      );
      expect(app.output).not.toContain('@BackgroundWorker');
      expect(app.said).toContain('database closed');
    },
  );

  test.each(['factory', 'onModuleInit', 'onApplicationBootstrap', 'main'])(
    'a start-up that fails in %s closes what it had opened, and shows the error',
    async (failAt) => {
      const app = launch('start-up', { platform, failAt });
      await app.expectExit(1);
      expect(app.output).toMatch(new RegExp(`Error: ${failAt} failed\\n +at `));
      expect(app.said).toContain('database closed');
    },
  );

  test('a taken port closes what was opened before the error reaches the caller', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    afterTest(() => server.close());
    await once(server, 'listening');
    const app = launch('start-up', { platform, catches: true, port: server.address().port });
    await app.expectExit(9);
    expect(app.said.at(-1)).toMatch(/^caught .*EADDRINUSE/);
    expect(app.said).toEqual(expect.arrayContaining(['search closed', 'database closed']));
  });
});

test('a factory that is still running when another fails is closed too', async () => {
  const app = launch('start-up', { holdAt: 'factory', failAt: 'other factory', catches: true });
  await app.waitFor('at other factory');
  await app.settle();
  app.open('factory');
  await app.expectExit(9);
  app.expectOrder('connection closed', 'database closed', 'caught other factory failed');
});

test('a start-up that fails after a signal still shows its error, and exits 1', async () => {
  const app = await interruptedAt('onModuleInit', { failAt: 'onModuleInit' });
  app.open('onModuleInit');
  await app.expectExit(1);
  expect(app.stderr).toContain('Error: onModuleInit failed');
});

test('a Nest of another shape, or a second copy of it, is an error with its version', () => {
  expect(() => usingInternals(() => patch({}, 'load', () => {}))).toThrow(
    /@nestjs\/core \d+\.\d+\.\d+: it has no load\(\)/,
  );
  expect(() => lifecycleOf(undefined)).toThrow(/@nestjs\/core \d+.* Two copies/);
});

test.each([
  ['isResolved', 'the providers that it has built cannot be found'],
  ['getCtorMetadata', 'what its providers inject cannot be found'],
])('a Nest in which %s means something else fails the start-up', async (renamed, why) => {
  const app = launch('start-up', { renamed, catches: true });
  await app.expectExit(9);
  expect(app.said.at(-1)).toMatch(
    new RegExp(`does not support @nestjs/core \\d+\\.\\d+\\.\\d+: ${why}`),
  );
});

// Nest 12 is no CommonJS, and so is not among the files whose version is read.
(NEST < 12 ? test : test.skip).each([
  ['9.4.3', 1],
  ['10.3.10', 1],
  ['10.4.0', 0],
])('a Nest that says it is %s ends the import with the code %i', (version, code) => {
  const script = `require('@nestjs/core/package.json').version = '${version}'; require('nestjs-predestroy');`;
  const { status, stderr } = spawnSync(process.execPath, ['-e', script], {
    cwd: FIXTURES,
    encoding: 'utf8',
  });
  expect(status).toBe(code);
  expect(stderr.includes(`does not support @nestjs/core ${version}: it is too old`)).toBe(
    code === 1,
  );
});
