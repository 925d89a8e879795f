import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../scripts/free-port.js';
import { scratchFolder } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { fixturePath } from '../support/launch.js';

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
        expect.stringMatching(
          /^signal-listener: .*SIGTERM: flushTraces, added at .*adopted\.js:\d+\. .*shutdown\.register/,
        ),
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
    expect(causesIn(result)).toEqual(['grace-too-short', 'no-readiness-probe']);
    expect(result.code).toBe(1);
  });

  test.each([
    ['/plain?probe=1', [], ["readiness-never-fell Set readinessPath: '/plain'."]],
    ['/plain?probe=1', [{ name: 'PREDESTROY_READINESS_PATH', value: '/plain' }], []],
  ])(
    'a readiness probe of %s, with the variables %j, has the findings %j',
    async (path, env, expected) => {
      const readinessProbe = {
        httpGet: { path, port: 3000 },
        periodSeconds: 1,
        failureThreshold: 1,
      };
      const config = { options: { readinessDelay: '2s' } };
      const checking = checkContainer({ name: 'app', env, readinessProbe }, config);
      const { findings } = JSON.parse((await checking).stdout);
      expect(
        findings.map(({ cause, message }) => `${cause} ${message.split('. ').at(-1)}`),
      ).toEqual(expected);
    },
  );

  function checkContainer(container, config = {}, flags = ['--json']) {
    const options = { readinessDelay: 0, ...config.options };
    const checking = run(['check', '--manifest', '-', ...flags], { ...config, options });
    checking.child.stdin.end(JSON.stringify({ spec: { containers: [container] } }));
    return checking;
  }
  const probing = (httpGet) => ({ readinessProbe: { httpGet: { port: 3000, ...httpGet } } });

  test('fails a route that returns isReady() itself, with no manifest', async () => {
    const { code, stdout } = await run(['check'], { hasHealth: true });
    expect(stdout).toMatch(
      /FAIL +1 to fix, 0 to look at\.\nCause: Health\.ready returns isReady\(\) itself.*health\.check\(.*\[indicator-unchecked\]\n$/,
    );
    expect(code).toBe(1);
  });

  test('accepts such a route if readinessPath answers the probe', async () => {
    const config = { hasHealth: true, options: { readinessPath: '/ready' } };
    expect((await run(['check', '--strict'], config)).code).toBe(0);
  });

  test.each([
    ['/status', 1, ['readiness-never-fell']],
    ['/strict', 0, []],
  ])('a probe of %s, which has the indicator in its body, exits %i', async (path, code, causes) => {
    const config = { hasHealth: true, options: { readinessDelay: '2s' } };
    const flags = ['--json', '--allow', 'indicator-unchecked'];
    const result = await checkContainer(probing({ path }), config, flags);
    expect([result.code, causesIn(result)]).toEqual([code, causes]);
  });

  test('fails if the readiness probe asks for a path that answers 404', async () => {
    const result = await checkContainer(probing({ path: '/absent' }));
    expect([result.code, causesIn(result)]).toEqual([1, ['never-ready']]);
  });

  test("sends the probe's headers, and says that it has not seen the image's command", async () => {
    const container = probing({ path: '/guarded', httpHeaders: [{ name: 'X-Token', value: 17 }] });
    const { code, stdout } = await checkContainer(container, {}, ['--strict']);
    expect(stdout).toMatch(
      /^The container has no command, and the image's own was not checked\.$/m,
    );
    expect(code).toBe(0);
  });

  test("asks the server that has the probe's port, and sends the container's stopSignal", async () => {
    const port = await freePort();
    const container = { ...probing({ path: '/up', port }), lifecycle: { stopSignal: 'SIGHUP' } };
    const config = { otherPort: port, options: { signals: ['SIGHUP'] } };
    const result = await checkContainer(container, config);
    expect([result.code, causesIn(result)]).toEqual([0, []]);
    expect(JSON.parse(result.stdout).report.text).toContain('signal: SIGHUP');
  });

  test.each([
    [
      ['--strict'],
      1,
      /FAIL +0 to fix, 1 to look at, which --strict does not accept\.\nNote: .*\[signal-listener\]\n$/,
    ],
    [
      ['--strict', '--allow', 'SIGTERM', '--expect', 'http'],
      0,
      /PASS +Nothing else needs a look\.\nAllowed: Other code listens/,
    ],
    [
      ['--expect', 'bullmq mail'],
      1,
      /Cause: The shutdown has no step 'bullmq mail'.*addSource.* are http, /,
    ],
  ])('with %j it exits %i', async (flags, expected, text) => {
    const { code, stdout } = await run(['check', ...flags], { listener: 'idles' });
    expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
  });

  test.each([
    ['throws', 'crashed'],
    ['exits', 'unclean-exit'],
  ])('fails if a signal listener %s, as the exit code does', async (listener, cause) => {
    const result = await run(['check', '--json'], { listener });
    expect([result.code, causesIn(result)]).toEqual([1, [cause, 'signal-listener']]);
  });

  test.each([
    [[], 0, 9000],
    [[{ name: 'PREDESTROY_TIMEOUT', value: '25s' }], 1, 25_000],
  ])("with Cloud Run's manifest and the variables %j it exits %i", async (env, code, timeoutMs) => {
    const checking = run(['check', '--json', '--manifest', '-']);
    const template = {
      metadata: { annotations: { 'run.googleapis.com/cpu-throttling': 'false' } },
      spec: { containers: [{ env }] },
    };
    checking.child.stdin.end(
      JSON.stringify({ apiVersion: 'serving.knative.dev/v1', spec: { template } }),
    );
    const result = await checking;
    expect(JSON.parse(result.stdout).plan).toMatchObject({ timeoutMs, readinessDelayMs: 0 });
    expect([result.code, causesIn(result).includes('grace-too-short')]).toEqual([code, code === 1]);
  });

  test('the plan of a large application has one line for each phase, unless --verbose asks for all', async () => {
    const [brief, whole] = await Promise.all(
      [[], ['--verbose']].map((flags) => run(['check', ...flags], { hooks: 70 })),
    );
    expect(brief.stdout).toMatch(/^intake: http\n.*^close: .*^--verbose shows/ms);
    const closing = /^close: (.*)/m.exec(brief.stdout)[1].split(', ');
    expect(closing).toHaveLength(71);
    expect(closing).toContain('Database.onModuleDestroy');
    expect(closing).not.toContain('Nest servers');
    expect(brief.stdout.split('\n').length).toBeLessThan(24);
    expect(whole.stdout.match(/^ {2}pool \d+/gm)).toHaveLength(70);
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
  const signUpAt = (port) =>
    `${process.execPath} -e "fetch('http://127.0.0.1:${port}/users', { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' })"`;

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

  async function post(path, flags, config = {}) {
    const port = await freePort();
    const load = ['--url', `127.0.0.1:${port}${path}`, '--method', 'POST', '--warm-up', '200ms'];
    return run(['drill', ...load, ...flags], { port, ...config });
  }

  test.each([{}, { readinessDelay: '3s' }])(
    'with --verify and the options %j, no readiness delay hides unprotected work',
    async (options) => {
      const file = join(scratchFolder(), 'mails');
      const verify = `test "$(cat ${file} | wc -l)" -eq "$DRILL_ACKNOWLEDGED"`;
      const flags = ['--json', '--ready', '/plain', '--verify', verify];
      const result = await post('/unprotected', flags, { file, options });
      expect(causesIn(result)).toContain('verify-failed');
      expect(causesIn(result)).not.toContain('readiness-never-fell');
    },
  );

  test('fails if every answer is a 4xx', async () => {
    const { code, stdout } = await post('/absent', ['--lag', '0']);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/^FAIL +No real work was tested/m)]);
  });

  test("notes an executor's failed tasks, shows what --verify printed, and is silent on readiness", async () => {
    const { code, stdout } = await post('/failing', ['--strict', '--verify', 'echo 0 rows']);
    const [, requests] = /^Answers +(\d+) × 201$/m.exec(stdout);
    expect(stdout).toMatch(RegExp(`^Note: executor mail: ${requests} of its tasks failed`, 'm'));
    expect(stdout).toMatch(/--verify's output:\n +\| 0 rows/);
    expect(stdout).not.toMatch(/readiness/i);
    expect(code).toBe(1);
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
    expect(stdout).toMatch(/^Cause: Mail\.send.*: cut, as it had not ended/m);
    expect(stdout).toMatch(/^Cause: --verify exited with code 3.*\| mails are missing/ms);
    expect(code).toBe(1);
  });

  test('--before runs once the application is ready, so that the signal meets its work', async () => {
    const port = await freePort();
    const flags = ['--warm-up', '1ms', '--before', signUpAt(port)];
    const { code, stdout } = await run(['drill', ...flags], {
      port,
      mailMs: 60_000,
      options: { timeout: '1s' },
    });
    expect([code, stdout]).toEqual([1, expect.stringMatching(/^Cause: Mail\.send: cut/m)]);
  });

  test.each([
    [3000, 0, /^Running +Mail\.send at the signal$.*^PASS +The worker shut down cleanly\.$/ms],
    [0, 1, /^FAIL +The worker shut down cleanly, but no work was seen.*\[nothing-running\]$/ms],
  ])('with a job of %i ms before the signal, --strict exits %i', async (mailMs, expected, text) => {
    const port = await freePort();
    const flags = ['--strict', '--warm-up', '100ms', '--before', signUpAt(port)];
    const { code, stdout } = await run(['drill', ...flags], { port, mailMs });
    expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
  });

  test.each([
    [[], true, 0, /readiness delay.*^Defaults +those of a Kubernetes pod.*^PASS/ms],
    [[], false, 1, /closed-too-early/],
    [['--lag', '1s'], true, 1, /closed-too-early/],
  ])(
    'with %j, a default application (with the module: %s) exits %i',
    async (flags, hasModule, expected, text) => {
      const port = await freePort();
      const { code, stdout } = await run(['drill', '--url', `127.0.0.1:${port}/plain`, ...flags], {
        port,
        hasModule,
      });
      expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
    },
  );

  test('cannot run if --before fails', async () => {
    expect(await run(['drill', '--before', 'echo no queue; exit 3'])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^--before exited with code 3\..*\| no queue/s),
    });
  });

  test('takes --strict and --expect too', async () => {
    const flags = ['--json', '--warm-up', '1ms', '--strict', '--expect', 'http'];
    const result = await run(['drill', ...flags], { listener: 'idles' });
    expect([result.code, causesIn(result)]).toEqual([1, ['signal-listener', 'nothing-running']]);
  });

  test.each([
    [
      [],
      0,
      /SIGTERM.*all clean.*PASS +The worker shut down cleanly, but no work was seen.*\[nothing-running\]/s,
    ],
    [SWALLOWING, 1, /Cause: No shutdown ran to its end/],
  ])('with no --url, under %j, it drills a worker', async (wrapper, expected, text) => {
    const { code, stdout } = await run(['drill', '--warm-up', '1ms'], {}, wrapper);
    expect([code, stdout]).toEqual([expected, expect.stringMatching(text)]);
  });
});
