import { expect, test } from '@jest/globals';
import { Settings } from '../core/settings.js';
import { checkModuleOptions, overridesIn } from './options.js';

function settingsOf(variables, ...imports) {
  const env = Object.fromEntries(
    Object.entries(variables).map(([name, text]) => [`PREDESTROY_${name}`, text]),
  );
  const settings = new Settings(false);
  settings.override(overridesIn({ PATH: '/bin', ...env }));
  for (const options of imports) settings.add(checkModuleOptions(options));
  return settings;
}

test.each([
  [{ TIMEOUT: ' 40s\n' }, { timeout: '10s', reserve: '5ms' }, { timeout: 40_000, reserve: 5 }],
  [{ TIMEOUT: '', UNKNOWN: ' ' }, { timeout: '10s' }, { timeout: 10_000 }],
  [
    { READINESS_DELAY: '0', READINESS_PATH: 'api/health/?full=1' },
    { readinessDelay: '5s' },
    { readinessDelay: 0, readinessPath: '/api/health' },
  ],
  [
    { SIGNALS: 'SIGUSR2', STOP_FIRST: 'A, B' },
    { signals: ['SIGTERM', 'SIGINT'] },
    { signals: ['SIGUSR2'], stopFirst: ['A', 'B'] },
  ],
  [
    { HANDLE_CRASHES: 'FALSE', TERMINATION_LOG: 'false' },
    { terminationLog: '/log' },
    { handleCrashes: false, terminationLog: false },
  ],
  [
    { PROBES_PORT: '9000', HTTP_IDLE_GRACE: '100' },
    {},
    { probes: { port: 9000 }, http: { idleGrace: 100 } },
  ],
  [
    { INTEGRATIONS_PG_BOSS: 'false' },
    { integrations: { bull: false } },
    { integrations: { bull: false, pgBoss: false } },
  ],
  [
    { RUNNING_CALLS: 'false', RUNNING_CALLS_IGNORE: 'C.d' },
    { runningCalls: { ignore: ['A.b'] } },
    { runningCalls: false },
  ],
  [
    { RUNNING_CALLS: 'true' },
    { runningCalls: { ignore: ['A.b'] } },
    { runningCalls: { ignore: ['A.b'] } },
  ],
  [{ RUNNING_CALLS: 'true' }, { runningCalls: false }, { runningCalls: true }],
  [
    { RUNNING_CALLS_IGNORE: 'C.d' },
    { runningCalls: { ignore: ['A.b'] } },
    { runningCalls: { ignore: ['C.d'] } },
  ],
  // What Kubernetes sets for a Service that is named predestroy-probes.
  [
    {
      PROBES_SERVICE_HOST: '10.0.0.1',
      PROBES_PORT: 'tcp://10.0.0.1:80',
      PROBES_PORT_80_TCP_PORT: '80',
    },
    {},
    {},
  ],
])('%j over %j gives %j', (variables, options, expected) => {
  expect(settingsOf(variables, options).given).toEqual(expected);
});

test.each([
  [{ TIMEOUT: '30' }, /^ShutdownModule: PREDESTROY_TIMEOUT is '30', which could be seconds/],
  [{ RUNNING_CALLS: 'off' }, /PREDESTROY_RUNNING_CALLS must be true or false, but got 'off'/],
  [{ PROBES_PORT: 'http' }, /PREDESTROY_PROBES_PORT must be a whole number/],
  [
    { READINESS_PATH: 'http://localhost/health' },
    /PREDESTROY_READINESS_PATH must be the path of a route/,
  ],
  [{ RESTART_ON_FILES: 'a' }, /PREDESTROY_RESTART_ON_\*\.jitter must be a duration/],
  [
    { TIMOUT: '5s' },
    /has PREDESTROY_TIMOUT, which sets no option.* PREDESTROY_TIMEOUT, .* PREDESTROY_INTEGRATIONS_\*, /,
  ],
  [{ PROBES: '9000' }, /has PREDESTROY_PROBES, which sets no option.* PREDESTROY_PROBES_PORT, /],
  [
    { READINESS_DELAY: '30s' },
    /leaves no time to drain.*The environment has PREDESTROY_READINESS_DELAY=30s\.$/,
  ],
])('%j is refused', (variables, message) => {
  expect(() => settingsOf(variables, {})).toThrow(message);
});

test('a variable may rely on a timeout that the code gives later', () => {
  const { limits } = settingsOf({ READINESS_DELAY: '30s' }, { timeout: '1m' });
  expect(limits).toMatchObject({ timeout: 60_000, readinessDelay: 30_000 });
});

test('the deadline holds before the options of the code have arrived', () => {
  expect(settingsOf({ TIMEOUT: '8s' }).limits.timeout).toBe(8000);
});
