import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../scripts/free-port.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { fixturePath, launch } from '../support/launch.js';

/** A delay that was waited out would outlast the test. */
const LONG_DELAY = { timeout: '10m', readinessDelay: '5m' };

describe('a terminus route that does not use isReady()', () => {
  test.each([
    ['neither our indicator nor probes', 503],
    ['probes', 200],
  ])('with %s answers %i through the delay', async (uses, expected) => {
    const probes = uses === 'probes' ? { port: await freePort() } : undefined;
    const app = launch('readiness', { options: { ...LONG_DELAY, probes } });
    const port = await app.ready();
    const status = async () => (await fetch(`http://127.0.0.1:${port}/health`)).status;
    expect(await status()).toBe(200);
    await app.terminateUntil('announce');
    expect(await status()).toBe(expected);
  });
});

describe("terminus's gracefulShutdownTimeoutMs", () => {
  const withDelay = (gracefulShutdownTimeoutMs, options = {}) =>
    launch('readiness', { terminus: { gracefulShutdownTimeoutMs }, options });

  test.each([
    [10_000, 'limits 25000 10000'],
    [60_000, 'limits 85000 60000'],
  ])('of %i is the readiness delay, in a deadline that holds it', async (delay, limits) => {
    expect(await withDelay(delay).waitFor(/^limits/)).toBe(limits);
  });

  test('gives way to readinessDelay, and is not waited a second time', async () => {
    const app = withDelay(300_000, { timeout: '10m', readinessDelay: '20ms' });
    await app.ready();
    app.kill();
    await app.expectExit(0);
    expect(app.step('readiness delay').status).toBe('ok');
  });

  test('that an explicit timeout cannot hold is an error', async () => {
    const app = withDelay(20_000, { timeout: '10s' });
    await app.expectExit(1);
    expect(app.output).toContain(
      "terminus's gracefulShutdownTimeoutMs (20 s) leaves no time to drain",
    );
  });
});

/** Starts a program in a process group of its own, and gives a function that waits for its output. */
function run(command, args, options) {
  const child = spawn(command, args, { detached: true, ...options });
  afterTest(() => child.exitCode === null && process.kill(-child.pid, 'SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => (output += chunk));
  const waitFor = async (pattern) => {
    while (!pattern.test(output)) await once(child.stdout, 'data');
    return output;
  };
  return { child, waitFor };
}

/** Presses Ctrl+C in the fixture's terminal, and gives its output up to the report. */
async function interrupt(config, variables = {}, fixture = 'readiness') {
  const env = { ...process.env, ...variables, FIXTURE: JSON.stringify(config) };
  const pty = 'import pty, sys; pty.spawn(sys.argv[1:])';
  const { child, waitFor } = run('python3', ['-c', pty, process.execPath, fixturePath(fixture)], {
    env,
  });
  const pid = Number(/> pid (\d+)/.exec(await waitFor(/> pid \d+\s/))[1]);
  afterTest(() => child.exitCode === null && process.kill(pid, 'SIGKILL'));
  child.stdin.write('\u0003');
  const output = await waitFor(/^report .*\n|^report .*\r/m);
  await once(child, 'exit');
  return output;
}

test.each([
  [{}, 'has no delay', /phase intake/],
  [{ pm_id: '0', kill_timeout: '900000' }, 'keeps its delay', /"name":"readiness delay"/],
])('Ctrl+C in a terminal, with %j, %s', async (variables, outcome, expected) => {
  const options = outcome === 'has no delay' ? LONG_DELAY : { readinessDelay: '20ms' };
  expect(await interrupt({ options }, variables)).toMatch(expected);
});

test('Ctrl+C in a terminal does not await a call in full', async () => {
  const output = await interrupt({ options: { timeout: '10m' }, startsCall: true });
  expect(output).toContain('cut: Routes.export');
});

test('Ctrl+C in a terminal does not wait for a factory, and closes what was built', async () => {
  const config = { holdAt: 'factory', tellsPid: true, options: { timeout: '10m' } };
  const output = await interrupt(config, {}, 'start-up');
  expect(output).toMatch(/waiting for connection.*> database closed.*"failed":false/s);
  expect(output).toContain(
    'start-up (announce) was given up at once, waiting for connection; the start-up had not ended when the shutdown began.',
  );
  expect(output).not.toContain('If it needs longer');
  // The terminal is no connection whose answer could be awaited.
  expect(output).toContain('"unansweredConnections":0');
});

test('nest start --watch gets the port back on a save', async () => {
  const cwd = scratchFolder();
  const port = await freePort();
  const main = (version) => `
    const { Module } = require('@nestjs/common');
    const { NestFactory } = require('@nestjs/core');
    const { ShutdownModule } = require('nestjs-predestroy');
    class AppModule {}
    Module({ imports: [ShutdownModule.forRoot(${JSON.stringify(LONG_DELAY)})] })(AppModule);
    NestFactory.create(AppModule, { logger: ['error'] })
      .then((app) => app.listen(${port}, '127.0.0.1'))
      .then(() => console.log('version ${version} listens'), (error) => console.log('version ${version}', error.code));`;
  mkdirSync(join(cwd, 'src'));
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(resolve('.'), join(cwd, 'node_modules/nestjs-predestroy'));
  for (const name of ['@nestjs', 'typescript'])
    symlinkSync(resolve('node_modules', name), join(cwd, 'node_modules', name));
  const compilerOptions = {
    outDir: 'dist',
    rootDir: 'src',
    noCheck: true,
    types: [],
    lib: ['es5'],
  };
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['src'] }));
  writeFileSync(join(cwd, 'package.json'), '{}');
  writeFileSync(join(cwd, 'src/main.ts'), main(1));

  const { waitFor } = run(
    process.execPath,
    [resolve('node_modules/.bin/nest'), 'start', '--watch'],
    { cwd },
  );
  await waitFor(/version 1 listens/);
  writeFileSync(join(cwd, 'src/main.ts'), main(2));
  expect(await waitFor(/version 2 \w+/)).toContain('version 2 listens');
});
