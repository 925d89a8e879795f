import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { freePort } from '../../scripts/free-port.js';
import { launch, NEST } from '../support/launch.js';

async function started(config = {}, options = {}) {
  const app = launch('process', config, options);
  await app.ready();
  return app;
}

/** Starts a shutdown with `trigger`, a signal or a command, and holds it in Flush. */
async function held(trigger, config = {}) {
  const app = await started({ hook: 'gated', ...config });
  fire(app, trigger);
  await app.waitFor('flushing');
  return app;
}

const fire = (app, trigger) => (trigger.startsWith('SIG') ? app.kill(trigger) : app.open(trigger));

describe.each(['express', 'fastify'])('on %s', (platform) => {
  test.each([
    ['SIGTERM', { kind: 'signal', signal: 'SIGTERM' }, true, 0],
    ['SIGINT', { kind: 'signal', signal: 'SIGINT' }, true, 0],
    ['close', { kind: 'close' }, false, 0],
    ['shutdown', { kind: 'manual' }, true, 0],
    ['restart', { kind: 'restart', detail: 'new configuration' }, true, 75],
    ['throw', { kind: 'crash' }, false, 1],
  ])(
    '%s gives the reason %j, a readiness delay: %s, and exit %i',
    async (trigger, reason, isDelayed, code) => {
      const app = await started({ platform, options: { readinessDelay: '20ms' } });
      fire(app, trigger);
      await app.expectExit(code);
      expect(app.report).toMatchObject({ reason, clean: code !== 1, failed: code === 1 });
      expect(app.step('readiness delay') !== undefined).toBe(isDelayed);
      app.expectOrder(
        'flushed',
        'database closed',
        `last hook ${reason.signal}`,
        `exit event ${code}`,
      );
      // Only after close() does the process live on.
      expect(app.said.includes('closed')).toBe(trigger === 'close');
    },
  );
});

describe('exit codes', () => {
  test("close() with a signal's name has the readiness delay", async () => {
    const app = await started({ closeSignal: 'SIGTERM', options: { readinessDelay: '20ms' } });
    app.open('close');
    await app.expectExit(0);
    expect(app.step('readiness delay').status).toBe('ok');
    app.expectOrder('last hook SIGTERM', 'closed');
  });

  test.each([
    ['SIGTERM', 143],
    ['SIGINT', 130],
  ])('a script that gets %s cleans up with no delay, and exits %i', async (signal, code) => {
    const app = await started({
      kind: 'script',
      options: { timeout: '10m', readinessDelay: '5m' },
    });
    app.kill(signal);
    await app.expectExit(code);
    expect(app.said).toContain('database closed');
  });

  test.each([
    [undefined, 0],
    ['throws', 1],
    ['hangs', 1],
  ])('a script that runs out of work runs its hooks (%s), and ends with %i', async (hook, code) => {
    const app = await started({
      kind: 'script',
      finishes: true,
      hook,
      options: { timeout: '500ms' },
    });
    await app.expectExit(code);
    expect(app.report.reason).toEqual({ kind: 'idle' });
    app.expectOrder('flushing', 'database closed');
  });

  test.each([
    ['SIGTERM', { hook: 'throws' }, 1],
    ['SIGTERM', { hook: 'hangs', options: { timeout: '500ms' } }, 1],
    ['SIGTERM', { hook: 'throws', exitCode: 3 }, 3],
    ['SIGTERM', { hook: 'throws', ownHandler: true }, 1],
    ['SIGTERM', { hook: 'throws', kind: 'script' }, 1],
    ['restart', { hook: 'throws' }, 75],
  ])('%s with %j exits %i', async (trigger, config, code) => {
    const app = await started(config);
    fire(app, trigger);
    await app.expectExit(code);
    expect(app.report.reason.kind).not.toBe('close');
    app.expectOrder('flushing', 'database closed');
  });
});

test('with logger: false a failure still reaches stderr', async () => {
  const app = await started({ hook: 'throws', logger: false });
  app.kill();
  await app.expectExit(1);
  expect(app.stderr).toMatch(
    /^Service\.flush \(flush\) failed: hook failed\nError: hook failed\n +at /,
  );
});

describe('a further trigger', () => {
  test.each([
    ['SIGTERM', 'SIGTERM', 'signal', 0],
    ['SIGINT', 'SIGINT', 'signal', 0],
    ['SIGTERM', 'close', 'signal', 0],
    ['close', 'SIGTERM', 'close', 0],
    ['restart', 'SIGTERM', 'restart', 75],
    ['SIGTERM', 'throw', 'signal', 1],
    ['close', 'throw', 'close', 1],
  ])(
    '%s and then %s is one shutdown, for the reason %s, with exit %i',
    async (first, second, kind, code) => {
      const app = await held(first);
      fire(app, second);
      await (second === 'throw' ? app.waitForOutput(/first error/) : app.settle());
      app.open('hook');
      await app.expectExit(code);
      expect(app.report.reason.kind).toBe(kind);
      app.expectOrder('flushing', 'flushed', 'database closed');
      expect(app.said.includes('closed')).toBe([first, second].includes('close'));
    },
  );

  test('a second SIGINT, more than a second later, exits 130 at once', async () => {
    const app = await held('SIGINT');
    await setTimeout(1050);
    app.kill('SIGINT');
    await app.expectExit(130);
    expect(app.stderr).toMatch(/Not finished: Service\.flush/);
  });
});

describe('crashes', () => {
  test.each([
    ['throw', /Error: first error\n +at .*\[cause\]: 'the cause'/s],
    ['reject', /Error: first error\n +at /],
    ['reject undefined', /UnhandledPromiseRejection.*"undefined"/s],
  ])('%s prints the whole error with no logger, drains and exits 1', async (command, printed) => {
    const app = await started({ logger: false });
    app.open(command);
    await app.expectExit(1);
    expect(app.stderr).toMatch(printed);
    app.expectOrder('flushed', 'database closed');
  });

  test('a second error during the drain is printed after the first, and starts nothing', async () => {
    const app = await held('throw');
    app.open('throw again');
    await app.waitForOutput(/second error/);
    app.open('hook');
    await app.expectExit(1);
    expect(app.stderr).toMatch(/first error.*second error/s);
    app.expectOrder('flushing', 'flushed', 'database closed');
  });

  test('a closed stdout pipe is one error, and one drain', async () => {
    const app = await started({ hook: 'throws' });
    app.child.stdout.destroy();
    app.open('print');
    await app.expectExit(1);
    expect(app.stderr.match(/Error: write E(PIPE|CONNRESET)/g)).toHaveLength(1);
    expect(app.stderr.match(/Service\.flush \(flush\) failed/g)).toHaveLength(1);
  });

  test('a rejection that the user handles is no crash', async () => {
    const app = await started({ ownRejectionHandler: true });
    app.open('reject');
    await app.waitFor('handled');
    app.kill();
    await app.expectExit(0);
  });
});

describe('listeners', () => {
  test.each([
    [{ options: { signals: ['SIGUSR2'] } }, 'SIGUSR2', 0],
    [{ options: { signals: [] }, enableShutdownHooks: ['SIGHUP'] }, 'SIGHUP', 0],
    [{ enableShutdownHooks: [] }, 'SIGHUP', 0],
    [{ options: { signals: [] } }, 'SIGTERM', 'SIGTERM'],
    [{ options: { handleCrashes: false } }, 'throw', 1],
    [{ kind: 'testing' }, 'SIGTERM', 'SIGTERM'],
    [{ kind: 'testing' }, 'throw', 1],
  ])('with %j, %s ends with %s', async (config, trigger, ending) => {
    const app = await started(config);
    fire(app, trigger);
    await app.expectExit(ending);
    expect(app.said.filter((line) => line === 'database closed')).toHaveLength(
      ending === 0 ? 1 : 0,
    );
  });

  test('an application without the module is left to Nest', async () => {
    const app = await started({ kind: 'stock', enableShutdownHooks: [] });
    app.kill();
    await app.expectExit('SIGTERM');
    expect(app.said).toContain('database closed');
  });

  test('all applications of a process finish before it exits', async () => {
    const app = await started({ second: true });
    app.kill();
    await app.waitForOutput(/^report /m);
    await app.settle();
    app.open('second');
    await app.expectExit(0);
    expect(app.said).toContain('second done');
  });

  test.each(['express', 'fastify'])(
    '200 cycles on %s leave no listener, timer or application',
    async (platform) => {
      const app = launch('cycles', { platform }, { command: [process.execPath, '--expose-gc'] });
      await app.expectExit(0);
      const { before, after, retained } = JSON.parse(app.said[0]);
      expect(after).toEqual(before);
      // Fastify 4 keeps the last application, and so its two references, also without our module.
      expect(retained).toBe(NEST === 10 && platform === 'fastify' ? 2 : 0);
    },
  );
});

describe('the exit', () => {
  test('from a hook happens at once, with a line on what had not finished', async () => {
    const app = await started({ hook: 'exits' });
    app.kill();
    await app.expectExit(7);
    expect(app.stderr).toMatch(
      /^The process exited during its shutdown\. Not finished: Service\.flush, .*Database\.onModuleDestroy.*\n$/,
    );
  });

  test('comes at the deadline even if the engine never ends', async () => {
    const app = await started({ breaksEngine: true, options: { timeout: '300ms' } });
    app.kill();
    await app.expectExit(1);
    expect(app.output).toMatch(/the deadline has passed\. Not finished: .*Service\.flush/);
  });

  test('waits for output that a pipe has not taken yet', async () => {
    const app = await started({ hook: 'chatters' });
    app.kill();
    await app.expectExit(0);
    app.expectOrder('chattered', 'database closed');
  });

  test('a slow shutdown says what it waits for, and the time left', async () => {
    const app = await held('SIGTERM');
    expect(await app.waitForOutput(/Waiting for .*/)).toMatch(
      /^Waiting for Service\.flush; [\d.]+ s left/,
    );
  });

  const unshare = ['unshare', '--pid', '--fork', '--kill-child'];
  const canUnshare = spawnSync(unshare[0], [...unshare.slice(1), 'true']).status === 0;
  (canUnshare ? test : test.skip)(
    'works as PID 1 (needs the right to run `unshare --pid`)',
    async () => {
      const app = await started({}, { command: [...unshare, process.execPath] });
      const { pid } = app.child;
      process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGTERM');
      await app.expectExit(0);
      expect(app.output).toMatch(/\[Nest\] 1 +- .*all clean/);
    },
  );
});

describe('the probe port', () => {
  test('serves /ready and /live until the exit, with no HTTP application', async () => {
    const port = await freePort();
    const app = await started({ kind: 'script', hook: 'gated', options: { probes: { port } } });
    const statuses = () =>
      Promise.all(
        ['ready', 'live?verbose', 'other'].map(
          async (path) => (await fetch(`http://127.0.0.1:${port}/${path}`)).status,
        ),
      );
    expect(await statuses()).toEqual([200, 200, 404]);
    // It does not keep a finished script alive.
    app.open('script');
    await app.waitFor('flushing');
    expect(await statuses()).toEqual([503, 200, 404]);
    app.open('hook');
    await app.expectExit(0);
  });

  test('answers 503 between init() and listen()', async () => {
    const port = await freePort();
    const app = launch('process', { holdsListen: true, options: { probes: { port } } });
    const status = async () => (await fetch(`http://127.0.0.1:${port}/ready`)).status;
    await app.waitFor('initialised');
    expect(await status()).toBe(503);
    app.open('listen');
    await app.ready();
    expect(await status()).toBe(200);
  });

  test('that is taken fails the start-up, even with no logger to say so', async () => {
    const server = createServer().listen(0);
    afterTest(() => server.close());
    await once(server, 'listening');
    const { port } = server.address();
    const app = launch('process', { kind: 'script', logger: false, options: { probes: { port } } });
    await app.expectExit(1);
    expect(app.stderr).toMatch(new RegExp(`probes.port ${port} cannot be opened .*EADDRINUSE`));
  });
});
