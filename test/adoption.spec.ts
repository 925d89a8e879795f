import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../scripts/free-port.js';
import { scratchFolder } from './support/cleanup.js';
import { cli } from './support/cli.js';
import { fixturePath } from './support/launch.js';

const run = (args, config = {}, wrapper = []) =>
  cli([...args, '--', ...wrapper, process.execPath, fixturePath('adopted')], {
    FIXTURE: JSON.stringify(config),
  });
const causesIn = ({ stdout }) => JSON.parse(stdout).findings.map(({ cause }) => cause);
const SWALLOWING = ['sh', '-c', '"$@"; true', 'sh'];

describe('check', () => {
  test('shows the plan and the outcome of a tidy application', async () => {
    const { code, stdout } = await run(['check']);
    expect(stdout).toMatch(
      /^Shutdown plan: timeout 25 s.*\n +http .*Database\.onModuleDestroy.*all clean\n\nPASS +Nothing needs a look\.\n$/s,
    );
    expect(code).toBe(0);
  });

  test('names loops, other listeners, hooks that never run and conflicts, each with its fix', async () => {
    const { code, stdout } = await run(['check', '--json'], {
      untidy: true,
      options: { timeout: '1s' },
    });
    expect(JSON.parse(stdout).findings.map(({ cause, message }) => `${cause}: ${message}`)).toEqual(
      [
        expect.stringMatching(/^unstopped-loop: Poller\.poll: .*@BackgroundWorker/),
        expect.stringMatching(/^hook-never-runs: Session\.onModuleDestroy .*Move it/),
        expect.stringMatching(
          /^order-conflict: Database\.onModuleDestroy .* Poller\.flush .*lower priority/,
        ),
        expect.stringMatching(/^signal-listener: .*SIGTERM: flushTraces\. .*shutdown\.register/),
        expect.stringMatching(/^crash-listener: .*console\.error.*handleCrashes: true/),
      ],
    );
    expect(code).toBe(0);
  });

  test('holds it against a manifest from standard input, with the settings of a pod', async () => {
    const httpGet = { path: 'health', port: 3000 };
    const container = {
      name: 'app',
      env: [{ name: 'SHUTDOWN_TIMEOUT', value: '2s' }],
      livenessProbe: { httpGet },
    };
    const checking = run(['check', '--json', '--manifest', '-']);
    checking.child.stdin.end(
      JSON.stringify({
        kind: 'Pod',
        spec: { terminationGracePeriodSeconds: 2, containers: [container] },
      }),
    );
    const result = await checking;
    expect(JSON.parse(result.stdout).plan).toMatchObject({
      timeoutMs: 2000,
      readinessDelayMs: 500,
    });
    expect(causesIn(result)).toEqual([
      'grace-too-short',
      'liveness-is-readiness',
      'no-readiness-probe',
    ]);
    expect(result.code).toBe(1);
  });

  test.each([
    ['throws', 'crashed'],
    ['exits', 'unclean-exit'],
  ])('fails if a signal listener %s, as the exit code does', async (listener, cause) => {
    const result = await run(['check', '--json'], { listener });
    expect([result.code, causesIn(result)]).toEqual([1, [cause, 'signal-listener']]);
  });

  test('fails if the signal never arrives', async () => {
    const result = await run(['check', '--json'], {}, SWALLOWING);
    expect([result.code, causesIn(result)]).toEqual([1, ['signal-never-arrived']]);
  });

  test.each([
    [[], { hasModule: false }, 'has started without ShutdownModule'],
    [['--manifest', 'absent.yaml'], {}, 'absent.yaml cannot be read: ENOENT'],
    [['--start-timeout', '60'], {}, "Write '60s'"],
  ])('with %j and %j it cannot run', async (flags, config, message) => {
    expect(await run(['check', ...flags], config)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  });

  test('says in its help that it starts the command for real', async () => {
    expect((await cli(['check', '--help'])).stdout).toContain('starts the command for real');
  });
});

describe('the drill', () => {
  async function signUps(body, config = {}) {
    const [port, file] = [await freePort(), join(scratchFolder(), 'mails')];
    const load = [
      '--url',
      `127.0.0.1:${port}/users`,
      '--body',
      body,
      '--warm-up',
      '300ms',
      '--lag',
      '0',
    ];
    const verify = `test "$(sort -u ${file} | wc -l)" -eq "$DRILL_ACKNOWLEDGED" || { echo mails are missing; exit 3; }`;
    return run(['drill', ...load, '--verify', verify], { port, file, ...config });
  }

  test('numbers its requests, shows the report, and verifies the work', async () => {
    const { code, stdout } = await signUps('{"name":{n}}');
    expect(stdout).toMatch(
      /all clean\nintake .* http\n.*^Answers +\d\d? × 201\n.*^Verify +exited with code 0$/ms,
    );
    expect(code).toBe(0);
  });

  test('counts answers by status, and says so if requests repeat each other', async () => {
    expect((await signUps('{"name":"same"}')).stdout).toMatch(
      /^Answers +1 × 201, \d+ × 409$.*Note: Some answers were 4xx/ms,
    );
  });

  test('fails on work that was cut, and on a failed verification', async () => {
    const { code, stdout } = await signUps('{"name":"user {n}"}', {
      mailMs: 60_000,
      options: { timeout: '1s' },
    });
    expect(stdout).toMatch(/^Cause: Mail\.send.*: cut, .*raise ShutdownModule's timeout/m);
    expect(stdout).toMatch(/^Cause: --verify exited with code 3.*\| mails are missing/ms);
    expect(code).toBe(1);
  });

  test.each([
    [[], 0, /SIGTERM.*all clean.*PASS +The worker shut down in order/s],
    [SWALLOWING, 1, /Cause: No shutdown ran to its end/],
  ])('with no --url, under %j, it drills a worker', async (wrapper, expected, text) => {
    const { code, stdout } = await run(['drill', '--warm-up', '1ms'], {}, wrapper);
    expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
  });
});
