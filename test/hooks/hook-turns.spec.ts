// The time for work is up after 2 s here, and the work then has 0.5 s more. src/calls/rule.spec.ts has the
// exact times.
import { describe, expect, test } from '@jest/globals';
import { cli } from '../support/cli.js';
import { fixturePath, launch } from '../support/launch.js';

/** Starts the fixture, and sends a request to each path. An answer is its status and text, or 'reset'. */
async function serve(providers, paths = [], config = {}) {
  const app = launch('hook-turns', { providers, ...config });
  const port = await app.ready();
  const answers = [];
  for (const path of paths) {
    const began = () => app.said.filter((line) => line.startsWith('began')).length;
    const before = began();
    const read = async (response) => `${response.status} ${await response.text()}`;
    answers.push(fetch(`http://127.0.0.1:${port}/${path}`).then(read, () => 'reset'));
    await app.waitForOutput(new RegExp(`(^> began[^]*?){${before + 1}}`, 'm'));
  }
  return { app, answers: Promise.all(answers) };
}

async function shutDown(...args) {
  const { app, answers } = await serve(...args);
  app.kill();
  await app.exit;
  return { app, answers: await answers };
}

function expectOnlyAdvice(app, providers) {
  expect(app.report.stopFirst?.providers).toEqual(providers);
  expect(app.output.match(/stopFirst: .*/g)).toEqual(
    providers
      ? [
          expect.stringMatching(
            `^stopFirst: \\[${providers.join(', ')}\\], which would save up to [12]`,
          ),
        ]
      : null,
  );
  expect(app.output).not.toMatch(/raise|ignore/);
}

describe.each(['express', 'fastify'])('on %s, a request that waits for a hook', (platform) => {
  test.each([
    ['export', 'Exporter', '200 stopped', ['wrote cursor']],
    ['batch/addAsync', 'Batch', '200 written', ['wrote batch']],
    ['batch/add', 'Batch', '200 written', ['wrote batch']],
    ['poll/promise', 'Polls', '200 goodbye', []],
    ['poll/response/200', 'Polls', '200 goodbye', []],
    ['poll/response/503', 'Polls', '503 goodbye', []],
  ])('is answered, and the log names the hook: %s', async (path, provider, answer, writes) => {
    const { app, answers } = await shutDown([provider], [path], { platform });
    expect(answers).toEqual([answer]);
    await app.expectExit(0);
    app.expectOrder(...writes, 'database closed');
    expect(app.step('http').status).toBe('ok');
    expectOnlyAdvice(app, [provider]);
  });

  test('is cut if the hook fails it', async () => {
    const { app, answers } = await shutDown(['Polls'], ['poll/response/500'], { platform });
    expect(answers).toEqual(['500 goodbye']);
    await app.expectExit(1);
    expect(app.output).toContain('cut: GET /poll/response/:status');
    expectOnlyAdvice(app, undefined);
  });
});

test('the hook runs once, before the buffers are written, and the log says why', async () => {
  const { app } = await shutDown(['Exporter', 'Buffer'], ['export']);
  await app.expectExit(0);
  app.expectOrder('exporter stopped', 'wrote cursor', 'phase drain', 'wrote buffer');
  expect(app.output).toMatch(
    /time is up for Exporter\.run, so Exporter\.onModuleDestroy has its turn/,
  );
  expect(app.output).toMatch(/intake: http [^,]*, Exporter\.onModuleDestroy/);
  expect(app.output).toContain('may have been cut: Exporter.run');
});

test('the printed line removes the wait', async () => {
  const options = { timeout: '10m', stopFirst: ['Exporter'] };
  const { app, answers } = await shutDown(['Exporter'], ['export'], { options });
  expect([answers, app.report.clean]).toEqual([['200 stopped'], true]);
});

test('a beforeApplicationShutdown has its turn too', async () => {
  const config = { hook: 'beforeApplicationShutdown' };
  const { app, answers } = await shutDown(['Exporter'], ['export'], config);
  expect(answers).toEqual(['200 stopped']);
  await app.expectExit(0);
  app.expectOrder('wrote cursor', 'database closed');
});

test.each(['call', 'task', 'track'])('the export is saved in a %s too', async (starts) => {
  const { app } = await serve(['Exporter', 'Buffer'], [], { starts });
  await app.waitFor('began export');
  app.kill();
  await app.expectExit(0);
  app.expectOrder('wrote cursor', 'phase flush', 'database closed');
  expectOnlyAdvice(app, ['Exporter']);
});

test('a hook that must follow another has its turn at its place', async () => {
  const { app, answers } = await shutDown(['Exporter', 'Scheduler'], ['export'], {
    options: { timeout: '12s', reserve: '6s' },
  });
  expect(answers).toEqual(['200 stopped']);
  await app.expectExit(0);
  app.expectOrder('scheduler closed', 'exporter stopped', 'wrote cursor', 'database closed');
});

test('several hooks each end their own work', async () => {
  const providers = ['Exporter', 'Batch', 'Polls'];
  const { app, answers } = await shutDown(providers, ['export', 'batch/add', 'poll/promise']);
  expect(answers).toEqual(['200 stopped', '200 written', '200 goodbye']);
  await app.expectExit(0);
  expect(app.report.stopFirst.providers.toSorted()).toEqual(providers.toSorted());
});

test.each([
  ['a Flush hook', 'Buffer', [], 'wrote buffer'],
  ['an onAbandoned', 'Webhooks', [], 'wrote retry'],
  ["a source's finish", 'Consumer', [], 'wrote offset'],
  ['a worker that is yet to stop', 'Relay', [], 'wrote last item'],
  ['an export that is stopping', 'Exporter', ['export'], 'wrote cursor'],
])('a database whose query hangs stays open for %s', async (_, provider, paths, write) => {
  const { app } = await shutDown([provider], ['query', ...paths]);
  await app.expectExit(1);
  app.expectOrder(write, 'database closed');
  expect(app.output).toMatch(/; cut: .*Database\.hang/);
  expect(app.output).not.toMatch(/stopFirst: .*Database|raise|ignore/);
});

test('so does a pool that the hook of another provider closes', async () => {
  const { app } = await serve(['PoolOwner', 'PoolUser'], [], { starts: 'query' });
  await app.waitFor('began query');
  app.kill();
  await app.expectExit(1);
  app.expectOrder('pool used', 'pool closed');
});

test('a hook that closes the server does not wait for a request that has outlasted its time', async () => {
  const { app, answers } = await shutDown(['ServerOwner'], ['slow']);
  expect(answers).toEqual(['reset']);
  expect(app.step('ServerOwner.onModuleDestroy').status).toBe('ok');
});

test('a request that ends by itself after the buffers were written gets no answer', async () => {
  const { app, answers } = await serve(['Buffer'], ['slow'], {
    holdsFlush: true,
    options: { timeout: '8s', reserve: '4s' },
  });
  app.kill();
  await app.waitFor('wrote buffer');
  app.open('slow');
  expect(await answers).toEqual(['reset']);
  app.open('flush');
  await app.expectExit(1);
  expect(app.step('http').error).toContain('waiting for GET /slow');
});

test('a loop from main.ts that is older than timeout is stopped at once', async () => {
  const { app } = await serve(['Worker'], [], { starts: 'worker' });
  // Each job takes more than 50 ms.
  await app.waitFor('began job 81');
  app.kill();
  await app.expectExit(0);
  const last = app.said.findLast((line) => line.startsWith('began'));
  app.expectOrder(last.replace('began', 'wrote'), 'database closed');
  expect(app.step('Worker.onModuleDestroy').startMs).toBeLessThan(2000);
});

test('a call of that age still finds its executor open', async () => {
  const { app } = await serve(['Report'], [], { starts: 'report' });
  await app.waitFor('older than timeout');
  await app.terminateUntil('close');
  app.open('report');
  await app.expectExit(0);
  expect(app.said).toContain('sent report');
});

test('check gives the line too', async () => {
  const FIXTURE = JSON.stringify({ providers: ['Exporter'], starts: 'call' });
  const { stdout } = await cli(['check', '--', process.execPath, fixturePath('hook-turns')], {
    FIXTURE,
  });
  expect(stdout).toMatch(/^Note: .* stopFirst: \[Exporter\], .* \[stopped-by-hook\]$/m);
  expect(stdout).toContain('a provider with a long call gets its onModuleDestroy');
});
