import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../scripts/free-port.js';
import { acceptsConnections } from '../../src/cli/requests.js';
import { afterTest } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { untilRefused } from '../support/http-clients.js';
import { fixturePath } from '../support/launch.js';

async function prepare(behaviour, flags = [], wrapper = []) {
  const port = await freePort();
  const target = [
    '--url',
    `http://127.0.0.1:${port}/orders`,
    '--ready',
    '/ready',
    '--warm-up',
    '200ms',
    '--lag',
    '200ms',
  ];
  const command = [
    ...wrapper,
    process.execPath,
    fixturePath('plain-server'),
    String(port),
    behaviour,
  ];
  return { port, args: ['drill', ...target, ...flags, '--', ...command] };
}

/** Whatever the verdict, the server is gone afterwards. */
async function drill(behaviour, flags = [], wrapper = [], env = {}) {
  const { port, args } = await prepare(behaviour, flags, wrapper);
  const run = await cli(args, env);
  await untilRefused(port);
  return run;
}

test('a service that drains passes, with a timeline and a verdict', async () => {
  const { code, stdout, stderr } = await drill('drains');
  expect(stdout).toMatch(/load begins.*SIGTERM.*readiness fell.*exited with code 0/s);
  expect(stdout).toMatch(/^Requests +[1-9]\d* answered, 0 refused, 0 reset, 0 with 5xx$/m);
  expect(stdout).toMatch(/of a grace period of 30 s\n\nPASS /);
  expect([code, stderr]).toEqual([0, '']);
});

test.each([
  ['abrupt', [], ['closed-too-early', 'readiness-never-fell'], 'refused'],
  ['holds', [], ['requests-cut'], 'reset'],
  ['errs', [], ['errors-while-draining'], '5xx'],
  ['deaf', ['--grace', '400ms'], ['killed', 'readiness-never-fell'], 'answered'],
  ['fails', [], ['unclean-exit'], 'answered'],
])(
  'a service that is %s fails, and the cause is named',
  async (behaviour, flags, causes, outcome) => {
    const { code, stdout } = await drill(behaviour, ['--json', ...flags]);
    const result = JSON.parse(stdout);
    expect(result.findings.map(({ cause }) => cause)).toEqual(expect.arrayContaining(causes));
    expect(result.requests[outcome]).toBeGreaterThan(0);
    expect([code, result.passed]).toEqual([1, false]);
  },
);

test('the signal meets an open request, however seldom they come', async () => {
  const flags = ['--json', '--rate', '1', '--warm-up', '700ms', '--lag', '0'];
  const { code, stdout } = await drill('abrupt and slow', flags);
  expect([code, JSON.parse(stdout).requests.reset]).toEqual([1, 1]);
});

test.each([
  ['always', 1, /^FAIL +No real work was tested\.\nCause: .*\[only-errors\]$/m],
  ['late', 1, /^Cause: .*GraphQL errors after the signal.*\[errors-while-draining\]$/m],
  ['never', 0, /^PASS +No request was lost\.$/m],
])('answers of 200 that have errors %s give the code %i', async (when, expected, text) => {
  const { code, stdout } = await drill(`GraphQL ${when}`);
  expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
});

test('a signal that a shell does not pass on is named, and the orphan is killed', async () => {
  const { code, stdout } = await drill('drains', [], ['sh', '-c', '"$@"; true', 'sh']);
  expect(stdout).toMatch(/Cause: The signal never arrived.*npm start/);
  expect(code).toBe(1);
});

test('method, body and headers are sent', async () => {
  const { stdout } = await drill('echoes', [
    '--json',
    '--method',
    'put',
    '--body',
    '{"a":"é"}',
    '--header',
    'X-Token: a:{n}',
  ]);
  expect(JSON.parse(stdout).output).toContain('PUT application/json a:2 {"a":"é"}\n');
});

test('colour is there when asked for, and not under NO_COLOR', async () => {
  const colours = async (env) => (await drill('abrupt', [], [], env)).stdout.includes('\u001b[');
  expect(await colours({ FORCE_COLOR: '1' })).toBe(true);
  expect(await colours({ FORCE_COLOR: undefined, NO_COLOR: '1' })).toBe(false);
});

test('an interrupted drill leaves no child behind', async () => {
  const { port, args } = await prepare('deaf', ['--warm-up', '50s']);
  const run = cli(args);
  for (
    let poll = 0;
    poll < 2000 && !(await acceptsConnections(new URL(`http://127.0.0.1:${port}`)));
    poll++
  )
    await setTimeout(10);
  run.child.kill('SIGINT');
  expect((await run).code).toBe(130);
  await untilRefused(port);
});

test('--version prints the version of the package', async () => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(await cli(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n` });
});

describe('it cannot run', () => {
  test.each([
    ['dies', [], /exited with code 1 before it was ready.*\| Error: no DATABASE_URL/s],
    ['unready', ['--start-timeout', '3s'], /not ready after 3 s: .*\/ready gave 503.*\| pid \d+/s],
  ])('a command that is %s, and shows its output', async (behaviour, flags, message) => {
    expect(await drill(behaviour, flags)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
  });

  test('against a port that already answers', async () => {
    const { port, args } = await prepare('drains');
    const server = createServer().listen(port, '127.0.0.1');
    afterTest(() => server.close());
    await once(server, 'listening');
    expect(await cli(args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('already answers'),
    });
  });

  test('a command that does not exist', async () => {
    const { code, stderr } = await cli([
      'drill',
      '--url',
      `localhost:${await freePort()}`,
      '--',
      'node main.js',
    ]);
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(/could not be started.*ENOENT.*no shell/),
    ]);
  });

  test.each(['check', 'drill'])('%s with an empty command', async (subcommand) => {
    expect(await cli([subcommand, '--', ''])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^The command to start is missing\..*\nSee .*\n$/),
    });
  });

  test('with a bad flag, and --help says what is right', async () => {
    expect(await cli(['drill', '--speed', '3'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("'--speed'"),
    });
    expect(await cli(['drill', '--help'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('--lag <time>'),
    });
  });
});
