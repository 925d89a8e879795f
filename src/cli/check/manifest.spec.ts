import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { scratchFolder } from '../../../test/support/cleanup.js';
import { readTarget } from './manifest.js';
import { judgePod } from './pod-rules.js';
import { podOf } from './pod.js';

async function read(text, container?, exported = {}) {
  const path = join(scratchFolder(), 'manifest.yaml');
  writeFileSync(path, text);
  return podOf(await readTarget(path, container), exported);
}

const SPEC = `{ terminationGracePeriodSeconds: 45, containers: [{ name: app, readinessProbe: { tcpSocket: { port: 80 } } }] }`;
const DEPLOYMENT = `kind: Deployment\nmetadata:\n  name: orders\nspec:\n  template:\n    spec: ${SPEC}\n`;
const SERVICE = 'kind: Service\nspec: { ports: [{ port: 80 }] }\n';
const ALERTS =
  'kind: ConfigMap\ndata:\n  alert: |\n    {{ $labels.pod }} is down\n  short: "{{ .Name }}"\n';

const withAliases = (count) => `${DEPLOYMENT}x: [&a { b: c }${', *a'.repeat(count)}]\n`;
/** Each has three tokens. */
const withItems = (count) => `${DEPLOYMENT}x: [${'a,'.repeat(count)}]\n`;
const exponential = (valueOf) =>
  Array.from(
    { length: 30 },
    (_, n) => `a${n}: &a${n} ${n ? valueOf(`[*a${n - 1}, *a${n - 1}]`) : '{ b: c }'}\n`,
  ).join('');

test.each([
  ['alone', DEPLOYMENT],
  [
    'among other and empty documents',
    `---\n# Source: a.yaml\n---\n${SERVICE}---\n${ALERTS}---\n${DEPLOYMENT}---\n`,
  ],
  ['with a BOM and CRLF', `\uFEFF${SERVICE}---\n${DEPLOYMENT}`.replaceAll('\n', '\r\n')],
  [
    'in a List',
    `kind: List\nitems:\n- { kind: Service }\n- { kind: StatefulSet, spec: { template: { spec: ${SPEC} } } }`,
  ],
  [
    'as a CronJob',
    `kind: CronJob\nspec: { jobTemplate: { spec: { template: { spec: ${SPEC} } } } }`,
  ],
  ['as a Pod', `kind: Pod\nspec: ${SPEC}`],
  [
    'as JSON',
    '{"kind":"Pod","spec":{"terminationGracePeriodSeconds":45,\n\t"containers":[{"name":"app","readinessProbe":{"tcpSocket":{"port":80}}}]}}',
  ],
  ['with quoted numbers', DEPLOYMENT.replace('45', '"45"').replace('80', "'80'")],
  [
    'with a merge key and a repeated key',
    `base: &base ${SPEC}\nkind: Pod\nkind: Pod\nspec:\n  <<: *base\n`,
  ],
  [
    "beside Helm's test Pod and a migration",
    ['Pod', 'Job']
      .map(
        (kind) =>
          `kind: ${kind}\nmetadata: { annotations: { helm.sh/hook: test } }\nspec: { containers: [{ name: wget }] }\n---\n`,
      )
      .join('') + DEPLOYMENT,
  ],
  [
    'in an OpenShift Template, with its parameters',
    'kind: Template\nparameters: [{ name: GRACE, value: "45" }, { name: NAME, value: app }, { name: UNSET }]\n' +
      `objects:\n- { kind: Service }\n- kind: DeploymentConfig\n  spec: { template: { spec: ${SPEC.replace('45', () => '"${{GRACE}}"').replace('app', () => '"${NAME}"')} } }`,
  ],
  ['with 9,999 aliases', withAliases(9999)],
  ['with just under 500,000 tokens', withItems(166_000)],
])('a workload is read %s', async (_, text) => {
  expect(await read(text)).toMatchObject({
    container: 'app',
    grace: 45,
    preStop: { seconds: 0, isAll: true },
    readiness: { period: 10, threshold: 3, port: 80 },
  });
});

test.each([
  [
    'a bare placeholder',
    DEPLOYMENT.replace('orders', '{{ .Release.Name }}'),
    'has not been rendered',
  ],
  [
    'a quoted placeholder',
    DEPLOYMENT.replace('orders', '"{{ .Release.Name }}"'),
    'has not been rendered',
  ],
  ['a condition', `{{- if .Values.enabled }}\n${DEPLOYMENT}{{- end }}\n`, 'has not been rendered'],
  ['a variable for a number', DEPLOYMENT.replace('45', '"${GRACE}"'), 'It is a placeholder'],
  [
    'a unit in a number',
    DEPLOYMENT.replace('45', '45s'),
    "terminationGracePeriodSeconds must be a whole number, but is '45s'",
  ],
  [
    'a command as a string',
    DEPLOYMENT.replace('name: app', 'name: app, command: npm start'),
    `command must be a list, but is 'npm start'. Write command: ["npm","start"]`,
  ],
  [
    'variables as a mapping',
    DEPLOYMENT.replace('name: app', 'name: app, env: { A: b }'),
    "env must be a list, but is { A: 'b' }.",
  ],
  ['bad indentation', 'a:\n  b: 1\n c: 2\n', /not valid YAML: .* line 3/],
  ['bad indentation beside a parameter', 'a:\n  b: ${{B}}\n c: 2\n', /not valid YAML: .* line 3/],
  ['no workload', SERVICE, 'has no workload'],
  ['nothing', '', 'has no workload'],
  ['UTF-16', Buffer.from(DEPLOYMENT, 'utf16le'), 'not UTF-8'],
  ['over 10 MB', `${DEPLOYMENT}#${'x'.repeat(10 * 2 ** 20)}`, 'larger than 10 MB'],
  ['over 500,000 tokens', withItems(167_000), 'larger than 500,000 YAML tokens'],
  ['10,000 aliases', withAliases(10_000), 'Excessive alias count'],
  ['lists that double at each line', exponential((list) => list), 'Excessive alias count'],
  [
    'merges that double at each line',
    exponential((list) => `{ <<: ${list} }`),
    'Excessive alias count',
  ],
  ['a circular list', 'kind: List\nitems: &all [{ items: *all }]', 'the anchor &all is circular'],
  ['a circular merge', `${DEPLOYMENT}x: &own { <<: *own }`, 'the anchor &own is circular'],
])('a file with %s is refused', async (_, text, message) => {
  await expect(read(text)).rejects.toThrow(message);
});

test('with several containers one is chosen, and the error lists them', async () => {
  const text = `${DEPLOYMENT.replace('}]', '}, { name: proxy }]')}---\n${DEPLOYMENT.replace('orders', 'jobs')}`;
  await expect(read(text)).rejects.toThrow(
    /several.*\n +--container Deployment\/orders\/app\n.*orders\/proxy\n.*Deployment\/jobs\/app$/,
  );
  await expect(read(text, 'web')).rejects.toThrow("no container named 'web'");
  expect(await read(text, 'orders/app')).toMatchObject({
    workload: 'Deployment/orders',
    sidecars: [{ name: 'proxy' }],
  });
});

test('only variables that may be options of the shutdown are passed on', async () => {
  const env = {
    SHUTDOWN_TIMEOUT: 50_000,
    STOP_AFTER: '2m',
    PREDESTROY_RUNNING_CALLS_IGNORE: 'GET example.com:8080',
    DATABASE_URL: 'postgres://db',
    DRAIN_URL: 'http://lb',
  };
  const container = {
    name: 'app',
    env: [
      ...Object.entries(env).map(([name, value]) => ({ name, value })),
      { name: 'GRACE', valueFrom: {} },
    ],
  };
  expect((await read(JSON.stringify({ spec: { containers: [container] } }))).env).toEqual({
    SHUTDOWN_TIMEOUT: '50000',
    STOP_AFTER: '2m',
    PREDESTROY_RUNNING_CALLS_IGNORE: 'GET example.com:8080',
  });
});

test('variables are expanded, and read from the ConfigMaps of the same file', async () => {
  const container = {
    name: 'app',
    command: ['$(RUNNER)', '$$(RUNNER)', '$(ABSENT)'],
    envFrom: [
      { prefix: 'PREDESTROY_', configMapRef: { name: 'all' } },
      { secretRef: { name: 'db' } },
    ],
    env: [
      { name: 'PREDESTROY_READINESS_PATH', value: '/$(LATER)' },
      { name: 'LATER', value: 'health' },
      { name: 'RUNNER', value: 'npm' },
      { name: 'SECONDS', valueFrom: { configMapKeyRef: { name: 'own', key: 'seconds' } } },
      { name: 'PREDESTROY_TIMEOUT', value: '$(SECONDS)s' },
      { name: 'PREDESTROY_SIGNALS', valueFrom: { secretKeyRef: {} } },
    ],
  };
  const resources = [
    { kind: 'ConfigMap', metadata: { name: 'all' }, data: { TIMEOUT: '9s', RESERVE: '1s' } },
    { spec: { containers: [container] } },
    { kind: 'ConfigMap', metadata: { name: 'own' }, data: { seconds: '50' } },
  ];
  const { env, unknownEnv, command } = await read(JSON.stringify(resources), 'app', {
    PREDESTROY_SIGNALS: 'SIGTERM',
  });
  expect({ env, unknownEnv, command }).toEqual({
    env: { PREDESTROY_TIMEOUT: '50s', PREDESTROY_RESERVE: '1s' },
    unknownEnv: ['PREDESTROY_READINESS_PATH'],
    command: ['npm', '$(RUNNER)', '$(ABSENT)'],
  });
});

describe('the rules', () => {
  const probe = (periodSeconds, failureThreshold, port = 3000) => ({
    httpGet: { path: '/', port },
    periodSeconds,
    failureThreshold,
  });
  const KNATIVE = { apiVersion: 'serving.knative.dev/v1' };
  const good = { name: 'app', readinessProbe: probe(1, 2) };
  const preStop = (hook) => ({ lifecycle: { preStop: hook } });

  test.each([
    [{}, {}, []],
    [
      preStop({ exec: { command: ['sh', '-c', 'sleep 10'] } }),
      {},
      [
        /^fails .*\(10 s\) .*\(25 s\) .* 30 s\. Set terminationGracePeriodSeconds: 40, or timeout: '16s'/,
      ],
    ],
    [preStop({ sleep: { seconds: '5' } }), {}, [/^fails preStop \(5 s\)/]],
    [preStop({ httpGet: { port: 80 } }), {}, [/^warns .*below 5 s/]],
    [{}, { terminationGracePeriodSeconds: 600 }, [/^warns .*600 s .*25 s.* timeout: '595s'/]],
    [
      preStop({ exec: { command: ['sh', '-c', 'for i in $(seq 20); do sleep 1; done'] } }),
      {},
      [/^warns .*cannot be told/],
    ],
    [
      preStop({ exec: { command: ['sh', '-c', 'touch /tmp/stop; sleep 9'] } }),
      {},
      [/^fails preStop \(9 s\)/],
    ],
    [{ livenessProbe: probe() }, {}, []],
    [{ command: ['./entrypoint.sh'] }, {}, [/^warns .*cannot be told/]],
    [{ args: ['./entrypoint.sh'] }, {}, [/^warns .*cannot be told/]],
    [{ args: ['serve', '--port', '80'] }, {}, []],
    [{ command: ['yarn', 'start'] }, {}, [/^fails .*Yarn 1 exits at once/]],
    [{ lifecycle: { stopSignal: 'SIGQUIT' } }, {}, [/^fails .*stopSignal is 'SIGQUIT'/]],
    [{ lifecycle: { stopSignal: 'SIGINT' } }, {}, []],
    [{}, { answers: 302 }, []],
    [{}, { answers: 401 }, [/^fails .*answered 401 .* never gets ready/]],
    [{}, { answers: 503 }, [/^warns .*answered 503 .* cannot be told/]],
    [{ args: ['npm', 'start'] }, {}, [/^warns .*through npm depends on the image/]],
    [{ command: ['sh', '-c', 'exec node main.js | pino-pretty'] }, {}, [/^fails .*pipeline/]],
    [{ command: ['sh', '-c', 'node main.js & wait'] }, {}, [/^warns .*cannot be told/]],
    [
      { env: [{ name: 'PREDESTROY_TIMEOUT', value: '25s' }] },
      { terminationGracePeriodSeconds: 10 },
      [/^fails .* or PREDESTROY_TIMEOUT=8s/],
    ],
    [
      { env: [{ name: 'PREDESTROY_TIMEOUT', valueFrom: {} }] },
      { terminationGracePeriodSeconds: 10 },
      [/^warns .*value of PREDESTROY_TIMEOUT/, /^warns timeout \(25 s\) does not fit/],
    ],
    [
      { readinessProbe: undefined },
      { ...KNATIVE, timeoutSeconds: 35 },
      [/^fails Knative's preStop \(30 s\) .*of 35 s\. Set timeoutSeconds: 60, or timeout: '4s'/],
    ],
    [{}, { ...KNATIVE, timeoutSeconds: 55 }, [/^fails Knative's preStop/]],
    [{}, { ...KNATIVE, timeoutSeconds: 56 }, []],
    [{}, KNATIVE, []],
    ...[
      { ...KNATIVE, metadata: { annotations: { 'run.googleapis.com/ingress': 'all' } } },
      { ...KNATIVE, metadata: { labels: { 'cloud.googleapis.com/location': 'us-east1' } } },
      { apiVersion: 'run.googleapis.com/v1' },
    ].map((cloudRun) => [
      {},
      { ...cloudRun, timeoutSeconds: 300 },
      [/^fails timeout \(25 s\) .* of 10 s\. Set timeout: '8s'\.$/],
    ]),
    [{}, { timeoutSeconds: 10 }, []],
    [
      { envFrom: [{ configMapRef: { name: 'all' } }] },
      { terminationGracePeriodSeconds: 10 },
      [/^warns .*unless the ConfigMap all/],
    ],
    [
      { envFrom: [{ secretRef: { name: 'db' } }] },
      { terminationGracePeriodSeconds: 10 },
      [/^fails timeout/],
    ],
    [{ readinessProbe: undefined }, {}, [/^warns There is no readiness probe/]],
    [{ readinessProbe: probe() }, {}, []],
    [{ readinessProbe: probe() }, { restarts: true }, [/^warns .*30 s .*readinessDelay is 5 s/]],
    [
      {},
      {
        sidecars: [{ name: 'proxy' }, { name: 'patient', ...preStop({ sleep: { seconds: 28 } }) }],
      },
      [/^warns The sidecar proxy .*initContainers/],
    ],
  ])(
    '%j in %j',
    async (
      container,
      { sidecars = [], apiVersion, metadata, restarts, answers, ...pod },
      expected,
    ) => {
      const spec = { ...pod, containers: [{ ...good, ...container }, ...sidecars] };
      const app = {
        plan: { timeoutMs: 25_000, readinessDelayMs: 5000 },
        isListening: true,
        probePort: 9000,
        restarts,
        signals: ['SIGTERM', 'SIGINT'],
        readyReply: answers && { status: answers, outcome: answers < 500 ? 'answered' : '5xx' },
      };
      const findings = judgePod(
        await read(JSON.stringify({ apiVersion, metadata, spec: { template: { spec } } }), 'app'),
        app,
      );
      expect(
        findings.map(({ fatal, message }) => `${fatal ? 'fails' : 'warns'} ${message}`),
      ).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
    },
  );
});
