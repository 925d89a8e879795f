// The shutdown code that an application had before it imported the module.
import { describe, expect, test } from '@jest/globals';
import { cli } from '../support/cli.js';
import { untilRefused } from '../support/http-clients.js';
import { fixturePath, launch } from '../support/launch.js';
import { isAtLeast } from '../support/packages.js';
import { testSinceNest } from '../support/since.js';

/** A wait that the module has no reason for then outlasts the test. */
const PATIENT = { timeout: '10m' };

async function started(scenario, config = {}) {
  const app = launch('own-code', { scenario, options: PATIENT, ...config });
  const port = await app.ready();
  const get = async (path) =>
    (await fetch(`http://127.0.0.1:${port}${path}`, { headers: { connection: 'close' } })).text();
  return { app, port, get };
}

const terminate = ({ app }) => app.kill();

/** What a scenario says after `ready`, and its exit: on Nest alone, and with the module. */
const outcomesOf = (scenario, drive = terminate, config = {}) =>
  Promise.all(
    [false, true].map(async (hasModule) => {
      const rig = await started(scenario, { hasModule, ...config });
      await drive(rig);
      return {
        exit: await rig.app.exit,
        said: rig.app.said.filter((line) => !/^ready/.test(line)),
      };
    }),
  );

/** The outcome of a scenario, which must be the same as on Nest alone. */
async function compared(...args) {
  const [alone, withModule] = await outcomesOf(...args);
  expect(withModule).toEqual(alone);
  return alone;
}

test('a script that shares a module with a schedule is interrupted, as on Nest alone', async () => {
  const exits = [false, true].map(async (hasModule) => {
    const { app } = await started('a script', { hasModule });
    app.kill();
    return app.exit;
  });
  // A shell shows both as 143.
  expect(await Promise.all(exits)).toEqual(['SIGTERM', 143]);
});

test('a schedule writes what requests add during the readiness delay', async () => {
  const options = { ...PATIENT, readinessDelay: '5m' };
  const { app, get } = await started('an interval writes a buffer', { options });
  app.kill();
  await app.waitForOutput(/Shutting down/);
  expect(await get('/buffer')).toBe('accepted');
  await app.waitFor('wrote row');
});

describe.each(['express', 'fastify'])(
  'on %s, server.close() calls back with no error',
  (platform) => {
    // It needs `useProcessExit`.
    testSinceNest('11.1').each([
      ['a hook closes the server', 'server closed'],
      ['nestjs-graceful-shutdown', 'cleaned up'],
    ])('if %s', async (scenario, line) => {
      const said = ['database closed', line];
      expect(await compared(scenario, terminate, { platform })).toEqual({ exit: 0, said });
    });

    test.each([
      ['http-terminator', 'terminated'],
      ['@godaddy/terminus', 'wrote onSignal'],
    ])('for %s, after the last request', async (scenario, line) => {
      async function drive({ app, get }) {
        const response = get('/work');
        await app.waitFor('began request');
        app.kill();
        await app.waitFor('signal');
        await app.settle();
        app.open('request');
        expect(await response).toBe('request');
      }
      expect(await compared(scenario, drive, { platform })).toEqual({
        exit: 0,
        said: ['began request', 'signal', 'wrote request', line, 'database closed'],
      });
    });
  },
);

describe('a signal listener that closes the application later', () => {
  test.each(['awaits, then closes', 'closes in a timer'])(
    'is served until it %s',
    async (scenario) => {
      async function drive({ app, get }) {
        app.kill();
        await app.waitFor('signal');
        await app.settle();
        expect(await get('/buffer')).toBe('accepted');
        app.open('sleep');
      }
      expect(await compared(scenario, drive)).toEqual({
        exit: 0,
        said: ['signal', 'database closed'],
      });
    },
  );

  test.each([
    ['the end of Announce', 'awaits, then closes', { timeout: '2s' }],
    [
      'the signal, if it is ignored',
      'awaits, then closes',
      { ...PATIENT, runningCalls: { ignore: ['SIGTERM listener'] } },
    ],
    ['it closes the server', 'closes the server, and lingers', PATIENT],
    ['the signal, if Nest would close it then', 'sleeps beside enableShutdownHooks()', PATIENT],
  ])('is served only until %s', async (_, scenario, options) => {
    const { app, port } = await started(scenario, { options });
    app.kill();
    await untilRefused(port);
    await app.expectExit(0);
  });
});

describe('a signal listener that has called app.close()', () => {
  test.each(['flushes after close', 'flushes after close, with no promise'])(
    'gets more than 3 s if it %s',
    async (scenario) => {
      expect(await compared(scenario, terminate, { flushMs: 3300 })).toEqual({
        exit: 0,
        said: ['signal', 'database closed', 'flushed'],
      });
    },
  );

  test('is named if the deadline cuts it, and the exit code is 1', async () => {
    const { app } = await started('flushes after close', {
      flushMs: 600_000,
      options: { timeout: '1s' },
    });
    app.kill();
    await app.expectExit(1);
    expect(app.stderr).toContain('The SIGTERM listener was cut');
  });

  test.each([
    [1500, 7],
    [15_000, 0],
  ])('with a timeout of 2 s and a watchdog of %i ms exits %i', async (watchdogMs, code) => {
    const config = { watchdogMs, options: { timeout: '2s' } };
    const { app } = await started('has a watchdog', config);
    app.kill();
    await app.expectExit(code);
  });

  test("through a provider's async methods is not waited for", async () => {
    expect(await compared('closes in a method')).toEqual({
      exit: 0,
      said: ['signal', 'database closed', 'closed'],
    });
  });

  test('still has its other calls awaited', async () => {
    const { app } = await started('closes in a method', { audits: true });
    app.kill();
    await app.waitFor('began audit');
    await app.waitForOutput(/Waiting for running calls \[Stopper\.audit\]/);
    app.open('audit');
    await app.expectExit(0);
    app.expectOrder('wrote audit', 'database closed', 'closed');
  });
});

// It needs `useProcessExit`.
testSinceNest('11.1')(
  'a signal listener that only logs does not keep the process for a timer to meet the closed database',
  async () => {
    const { exit, said } = await compared('only logs');
    expect([exit, said.toSorted()]).toEqual([0, ['database closed', 'signal']]);
  },
);

describe("an exit in the callback of a signal listener's client", () => {
  async function withRequest(code) {
    const { app, get } = await started('exits in a callback', { code });
    const response = get('/work').catch(() => 'cut');
    await app.waitFor('began request');
    app.kill();
    return { app, response };
  }

  test('is postponed if its code is 0', async () => {
    const { app, response } = await withRequest(0);
    await app.waitFor('returned');
    app.open('request');
    expect(await response).toBe('request');
    await app.expectExit(0);
    expect(app.said).toContain('database closed');
  });

  test('never returns if its code is 1', async () => {
    const { app } = await withRequest(1);
    await app.expectExit(1);
    expect(app.said).not.toContain('returned');
  });
});

// It needs `useProcessExit`.
testSinceNest('11.1')(
  "a global provider's injection puts a database before the hook that fetches it only if Nest does",
  async () => {
    // From 12.8 on, Nest itself closes the modules that a global module injects after all others. It only logs
    // the error of the hook that then comes too late.
    const isLost = isAtLeast('@nestjs/core', '12.8');
    const said = isLost ? ['database closed', 'lost audit'] : ['wrote audit', 'database closed'];
    expect(await outcomesOf('a global provider')).toEqual([
      { exit: 0, said },
      { exit: isLost ? 1 : 0, said },
    ]);
  },
);

describe('a provider that was loaded lazily, and never initialised', () => {
  // It needs `useProcessExit`.
  testSinceNest('11.1')('leaves the exit code alone if its onModuleDestroy throws', async () => {
    expect(await compared('a lazy provider')).toEqual({ exit: 0, said: ['database closed'] });
  });

  test('still fails the shutdown by a @PreDestroy hook', async () => {
    const { app } = await started('a lazy provider', { flushes: true });
    app.kill();
    await app.expectExit(1);
  });
});

describe('a beforeExit listener', () => {
  test('flushes once after app.close()', async () => {
    expect(await compared('flushes at beforeExit')).toEqual({
      exit: 0,
      said: ['signal', 'database closed', 'flushed'],
    });
  });

  test.each([
    [{}, 0, ['database closed', 'flushed']],
    [{ exits: true }, 143, ['database closed', 'flushed']],
    [{ throws: true }, 1, ['database closed']],
  ])('with %j runs before our exit, whose code is %i', async (config, code, said) => {
    const { app } = await started('flushes at beforeExit, beside an open socket', config);
    app.kill();
    await app.expectExit(code);
    expect(app.said.slice(1)).toEqual(said);
  });
});

describe('a sleep in beforeApplicationShutdown', () => {
  const scenario = 'sleeps in beforeApplicationShutdown';

  test.each([
    [{ sleepMs: 1000 }, true],
    [{ sleepMs: 300 }, false],
    [{ sleepMs: 1000, isScript: true }, false],
  ])('with %j gets the advice to use readinessDelay: %s', async (config, isAdvised) => {
    const { app } = await started(scenario, config);
    app.kill();
    await app.exit;
    expect(/beforeApplicationShutdown took .* readinessDelay replaces it/.test(app.output)).toBe(
      isAdvised,
    );
  });

  test('is noted by check', async () => {
    const args = ['check', '--json', '--', process.execPath, fixturePath('own-code')];
    const { code, stdout } = await cli(args, {
      FIXTURE: JSON.stringify({ scenario, sleepMs: 1000 }),
    });
    expect([code, JSON.parse(stdout).findings.map(({ cause }) => cause)]).toEqual([
      0,
      ['sleep-after-close'],
    ]);
  });
});

test.each([['check'], ['drill', '--warm-up', '1ms']])(
  "%s accepts a worker's 143",
  async (...command) => {
    const args = [...command, '--json', '--', process.execPath, fixturePath('own-code')];
    const { stdout } = await cli(args, { FIXTURE: JSON.stringify({ scenario: 'a script' }) });
    expect(JSON.parse(stdout)).toMatchObject({ passed: true, exit: { code: 143 } });
  },
);
