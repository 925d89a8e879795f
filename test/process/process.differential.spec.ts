import { describe, expect, test } from '@jest/globals';
import { compareProcesses } from '../support/compare.js';
import { testSinceNest } from '../support/since.js';

test.each([
  ['handled by a listener', 'handled'],
  ['handled by a timer', 'handled'],
  ['unhandled by a listener', 'unhandled boom'],
  ['unhandled by a timer', 'unhandled boom'],
])('a rejection that is %s stays so', async (scenario, line) => {
  expect(await compareProcesses(scenario)).toEqual({
    exit: 0,
    said: [line, 'open: true', 'database closed'],
  });
});

test('enableShutdownHooks() starts on a platform that lacks a signal', async () => {
  expect(await compareProcesses('windows')).toEqual({
    exit: 0,
    said: ['started', 'database closed'],
  });
});

test('testing modules that are never closed are collected, and run no hook at the exit', async () => {
  const command = [process.execPath, '--expose-gc'];
  expect(await compareProcesses('never closed', undefined, { command })).toEqual({
    exit: 0,
    said: ['retained 0'],
  });
});

test('a host that takes its next event in beforeExit keeps its application', async () => {
  const { said } = await compareProcesses('events in beforeExit');
  expect(said).toEqual(['wrote event 1', 'wrote event 2', 'wrote event 3']);
});

// It needs `useProcessExit`.
testSinceNest('11.1')("all hooks run after stdout's reader has gone", async () => {
  const { exit } = await compareProcesses('nobody reads stdout', async (app) => {
    await app.ready();
    app.child.stdout.destroy();
    app.kill();
    await app.exit;
    expect(app.stderr).toBe('first hook\nlast hook\n');
  });
  expect(exit).toBe(0);
});

describe('process.exit() does not return', () => {
  const terminate = (gate) => async (app) => {
    await app.ready();
    app.kill();
    await app.waitFor('signal');
    if (gate) app.open(gate);
  };

  test('to a job during a shutdown', async () => {
    expect(await compareProcesses('a job exits', terminate('job'))).toEqual({
      exit: 1,
      said: ['ready', 'signal'],
    });
  });

  test('to other code after a crash that was only logged', async () => {
    const drive = (app) => app.waitFor('logged').then(() => app.open('exit'));
    expect(await compareProcesses('an exit after a logged crash', drive)).toEqual({
      exit: 0,
      said: ['logged'],
    });
  });

  test.each([
    ['a listener exits in a loop', 0],
    ['a watchdog exits', 1],
  ])('for long if %s', async (scenario, exit) => {
    const config = { options: { timeout: '10m' } };
    expect(await compareProcesses(scenario, terminate(), {}, config)).toEqual({
      exit,
      said: ['ready', 'signal'],
    });
  });
});

test('signal listeners keep their order, their arguments, once() and off()', async () => {
  const { said } = await compareProcesses('listeners come and go', async (app) => {
    await app.ready();
    await app.settle();
    app.kill();
    await app.waitFor('signal');
    app.open('list');
  });
  expect(said).toEqual([
    'single,early,removed',
    'as they were: true',
    'ready',
    'single SIGTERM,15 true',
    'early SIGTERM,15 true',
    'signal',
    'early',
  ]);
});

test('a request times out during a shutdown, even after a fifth of its timeout', async () => {
  const drive = async (app) => {
    await app.ready();
    app.open('request');
    await app.settle();
    app.kill();
  };
  const command = [process.execPath, '--expose-gc'];
  const config = { options: { timeout: '4s' } };
  const { said } = await compareProcesses('a request times out', drive, { command }, config);
  expect(said).toEqual(['AbortError', 'ready', 'signal', 'TimeoutError']);
});

test('a temporary application is closed with no line in the log', async () => {
  const { said } = await compareProcesses('a temporary application');
  expect(said).toEqual(['database closed', '[]', 'database closed', '[]']);
});

(process.platform === 'linux' ? test : test.skip)(
  'no program is started under --enable-source-maps',
  async () => {
    const command = [process.execPath, '--enable-source-maps'];
    const { said } = await compareProcesses('source maps', undefined, { command });
    expect(said).toEqual(['database closed']);
  },
);
