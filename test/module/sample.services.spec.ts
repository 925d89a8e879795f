import { execFile } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import pg from 'pg';
import { rehearse } from '../../sample/rehearse.js';
import { freePort } from '../../scripts/free-port.js';
import { startKafka, startPostgres, startRedis } from '../../scripts/servers.js';
import { untilReady } from '../../src/cli/drill/drill.js';
import { ServiceProcess } from '../../src/cli/service-process.js';
import { afterTest } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { connectProducer } from '../support/kafka.js';
import { IS_LONG, NEST } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

// The sample is a Nest 12 application.
const onNest12 = NEST === 12 ? test : test.skip;
const postgres = useServer(startPostgres);
const redis = useServer(startRedis);

/** With no readiness delay, the signal meets requests and follow-ups in full flight. */
function shutDownUnderLoad(entry, platform, round) {
  const env = {
    PLATFORM: platform,
    DATABASE_URL: postgres.url,
    REDIS_URL: redis.url,
    PREDESTROY_READINESS_DELAY: '0',
  };
  return rehearse(entry, env, [
    '--rate',
    '200',
    '--warm-up',
    String(600 + 17 * round),
    // Stock Nest may never end.
    '--grace',
    entry === 'main' ? '30s' : '3s',
    '--lag',
    '0',
  ]);
}

onNest12.each(['express', 'fastify'])(
  'on %s, shutdowns under load lose no acknowledged order or follow-up',
  async (platform) => {
    for (let round = 0; round < (IS_LONG ? 20 : 2); round++) {
      const { result, orders } = await shutDownUnderLoad('main', platform, round);
      expect(result.findings.filter(({ fatal }) => fatal)).toEqual([]);
      expect(result.report.findings).toEqual([]);
      expect(result.findings.filter(({ cause }) => cause.startsWith('timer-'))).toEqual([]);
      expect(result.exit.code).toBe(0);
      expect(orders.accepted).toBeGreaterThan(0);
      expect(orders).toMatchObject({ stored: orders.accepted, lostTasks: 0, lostCalls: 0 });
    }
  },
  600_000,
);

onNest12.each(['express', 'fastify'])(
  'on %s, the same without the module loses follow-ups',
  async (platform) => {
    const { orders } = await shutDownUnderLoad('stock-main', platform, 0);
    expect(Math.min(orders.lostTasks, orders.lostCalls)).toBeGreaterThan(0);
  },
);

onNest12('check finds nothing in it, nor in its manifest', async () => {
  const flags = [
    '--strict',
    '--expect',
    'bullmq receipts',
    '--manifest',
    'sample/kubernetes/deployment.yaml',
  ];
  const env = { PORT: await freePort(), DATABASE_URL: postgres.url, REDIS_URL: redis.url };
  const { code, stdout } = await cli(
    ['check', ...flags, '--', process.execPath, 'sample/dist/main.js'],
    env,
  );
  expect([code, stdout]).toEqual([0, expect.stringMatching(/PASS +Nothing needs a look\.\n$/)]);
});

onNest12('its workers price a quote, and its pump marks an order as paid', async () => {
  const kafka = await startKafka();
  afterTest(kafka.stop);
  const url = new URL(`http://127.0.0.1:${await freePort()}`);
  const env = {
    ...process.env,
    PORT: url.port,
    DATABASE_URL: postgres.url,
    KAFKA_BROKERS: kafka.url,
  };
  const service = await ServiceProcess.start([process.execPath, 'sample/dist/main.js'], env);
  afterTest(() => service.dispose());
  await untilReady(service, { url, startTimeoutMs: 40_000 });
  const post = async (path) => {
    const request = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: '{"item":"tea"}',
    };
    return (await (await fetch(new URL(path, url), request)).json()).id;
  };
  const [quote, order] = [await post('/quotes'), await post('/orders')];
  const producer = await connectProducer(kafka.url);
  await producer.send({ topic: 'payments', messages: [{ key: String(order), value: '' }] });

  const database = new pg.Pool({ connectionString: postgres.url });
  afterTest(() => database.end());
  const done =
    'SELECT price FROM quotes, orders WHERE quotes.id = $1 AND orders.id = $2 AND paid AND price IS NOT NULL';
  let rows = [];
  for (let poll = 0; poll < 400 && rows.length === 0; poll++, await setTimeout(50)) {
    ({ rows } = await database.query(done, [quote, order]));
  }
  expect(rows).toEqual([{ price: 300 }]);
  expect((await service.terminateWithin(60_000)).exit).toEqual({ code: 0, signal: null });
});

onNest12(
  'the demo shows the difference on PGlite',
  async () => {
    const env = { ...process.env, DATABASE_URL: '', REDIS_URL: redis.url };
    const { stdout } = await promisify(execFile)(process.execPath, ['sample/demo.js'], { env });
    const [ours, stock] = [...stdout.matchAll(/^│ With [^│]*│[^│]*│[^│]*│ (\d+)/gm)].map((match) =>
      Number(match[1]),
    );
    expect(ours).toBe(0);
    expect(stock).toBeGreaterThan(0);
  },
  120_000,
);
