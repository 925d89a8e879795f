import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { Settings } from '../core/settings.js';
import { HOOK_CHECKS } from '../hooks/hook-options.js';
import { checkModuleOptions } from './options.js';

function settingsOf(imports, isTesting = false) {
  const all = new Settings(isTesting);
  for (const options of imports) all.add(checkModuleOptions(options));
  const { given, limits, signals, handleCrashes, terminationLog } = all;
  return { ...given, ...limits, signals, handleCrashes, terminationLog };
}
const settings = (options, isTesting) => settingsOf([options], isTesting);

const { env } = process;
beforeEach(() => void (process.env = {}));
afterEach(() => void (process.env = env));

test('the defaults', () => {
  expect(settings({ timeout: undefined })).toEqual({
    timeout: 25_000,
    reserve: 6250,
    readinessDelay: 0,
    signals: ['SIGTERM', 'SIGINT'],
    handleCrashes: undefined,
    terminationLog: false,
  });
  expect(settings({ timeout: '2m' }).reserve).toBe(10_000);
  expect(settings({}, true)).toMatchObject({ signals: [], handleCrashes: false });
});

test('the defaults in Kubernetes', () => {
  process.env.KUBERNETES_SERVICE_HOST = 'kubernetes';
  expect(settings({})).toMatchObject({
    readinessDelay: 5000,
    terminationLog: '/dev/termination-log',
  });
  expect(settings({ timeout: '8s' }).readinessDelay).toBe(2000);
});

test('values are taken as people type them', () => {
  expect(
    settings({
      timeout: ' 25000\n',
      reserve: '1.5 Seconds',
      signals: ['sigusr2 '],
      probes: { port: '9000' },
    }),
  ).toMatchObject({ timeout: 25_000, reserve: 1500, signals: ['SIGUSR2'], probes: { port: 9000 } });
});

test.each([
  [{ timeout: -1 }, /^ShutdownModule: timeout must be a duration .*, but got -1\.$/],
  [{ timeout: 0 }, /timeout must be a duration above 0, but got 0/],
  [{ timeout: Infinity }, /timeout must be a duration .* but got Infinity/],
  [{ timeout: '30' }, /timeout is '30', which could be seconds .* Write '30s' or '30ms'/],
  [{ timeout: 30 }, /timeout is 30, which could be seconds .* Write '30s' or '30ms'/],
  [{ timeout: 999 }, /Write '999s' or '999ms'/],
  [{ readinessDelay: 5 }, /readinessDelay is 5, .* Write '5s' or '5ms'/],
  [{ reserve: 120 }, /reserve is 120, /],
  [{ reserve: 0.5 }, /Write '0.5s'/],
  [{ readinessPath: '"/health"' }, /readinessPath must be .* with no quotes around it/],
  [{ readinessPath: "'/health'" }, /with no quotes/],
  [{ readinessPath: '“/health”' }, /with no quotes/],
  [{ readinessDelay: ' 1.5 ' }, /readinessDelay is .* Write '1.5s'/],
  [{ reserve: NaN }, /reserve must be a duration .* but got NaN/],
  [{ reserve: '25s' }, /reserve \(25 s\) must be less than timeout \(25 s\)/],
  [{ readinessDelay: '18750' }, /readinessDelay \(18.75 s\) leaves no time to drain/],
  [{ timeOut: 5 }, /timeOut is not an option \(got 5\)\. The options are timeout, /],
  [{ signals: 15 }, /signals must be an array, or text with commas, but got 15/],
  [
    { signals: ['SIGKILL'] },
    /signals\[0\] must be the name of a signal that can be caught.*'SIGKILL'/,
  ],
  [{ handleCrashes: 'yes' }, /handleCrashes must be true or false, but got 'yes'/],
  [{ probes: {} }, /probes\.port must be a whole number from 1 to 65535, but got undefined/],
  [{ restartOn: { files: ['a'] } }, /restartOn\.jitter must be a duration/],
  [{ http: { idlegrace: 1 } }, /http\.idlegrace is not an option/],
  [{ integrations: { bulmq: false } }, /integrations\.bulmq is not an option.*bullmq/],
  [null, /the options must be an object, but got null/],
])('%j is refused', (options, message) => {
  expect(() => settings(options)).toThrow(message);
});

test.each([
  [{ timeout: 1000 }, 1000],
  [{ timeout: '30ms' }, 30],
  [{ readinessDelay: 121 }, 121],
  [{ readinessDelay: 0 }, 0],
])('%j is milliseconds', (options, ms) => {
  expect(settings(options)[Object.keys(options)[0]]).toBe(ms);
});

test('two imports add up, unless they disagree', () => {
  expect(settingsOf([{ timeout: '10s' }, { timeout: 10_000, reserve: '1ms' }])).toMatchObject({
    timeout: 10_000,
    reserve: 1,
  });
  expect(() => settingsOf([{ timeout: '10s' }, { timeout: '1ms' }])).toThrow(
    'imported twice, with timeout 10000 and 1',
  );
});

test('options may be the text of environment variables', () => {
  const text = {
    timeout: '',
    reserve: ' ',
    readinessDelay: '0',
    signals: 'SIGTERM, sigint,',
    handleCrashes: 'False',
    terminationLog: 'false',
    runningCalls: { ignore: 'A.b, C.d' },
    integrations: { bullmq: 'false', croner: '' },
    http: { idleGrace: '100' },
  };
  expect(settings(text)).toEqual({
    timeout: 25_000,
    reserve: 6250,
    readinessDelay: 0,
    signals: ['SIGTERM', 'SIGINT'],
    handleCrashes: false,
    terminationLog: false,
    runningCalls: { ignore: ['A.b', 'C.d'] },
    integrations: { bullmq: false },
    http: { idleGrace: 100 },
  });
  expect(HOOK_CHECKS.priority(' -10 ', 'priority')).toBe(-10);
});

test.each([
  [{ K_SERVICE: 'orders' }, {}, 9000],
  [{ CLOUD_RUN_JOB: 'export' }, {}, 9000],
  [{ CLOUD_RUN_WORKER_POOL: 'mail' }, {}, 9000],
  [{ K_SERVICE: 'orders' }, { readinessDelay: '8s' }, 25_000],
  [{ K_SERVICE: 'orders', KUBERNETES_SERVICE_HOST: 'knative' }, {}, 25_000],
  [{ pm_id: '0', kill_timeout: '60000' }, {}, 55_000],
  [{ pm_id: '0', kill_timeout: '3000' }, { timeout: '2s' }, 2000],
  [{ pm_id: '0' }, {}, 1440],
  [{ FLY_APP_NAME: 'orders' }, {}, 4500],
  [{ FLY_APP_NAME: 'orders' }, { timeout: '25s' }, 25_000],
  [{ NOMAD_ALLOC_ID: 'x' }, {}, 4500],
  [{ RAILWAY_ENVIRONMENT_ID: 'x' }, {}, 25_000],
  [{ RAILWAY_ENVIRONMENT_ID: 'x', RAILWAY_DEPLOYMENT_DRAINING_SECONDS: '20' }, {}, 18_000],
])('with %j and %j the deadline is %i ms', (variables, options, timeout) => {
  process.env = variables;
  expect(settings(options).timeout).toBe(timeout);
});
