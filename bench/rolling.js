import { setTimeout } from 'node:timers/promises';
import { Queue, QueueEvents } from 'bullmq';
import pg from 'pg';
import { Load, ServiceProcess, untilReady } from '../dist/esm/cli/index.js';
import { countOrders } from '../sample/rehearse.js';
import { freePort } from '../scripts/free-port.js';
import { startHaproxy, startPostgres, startRedis } from '../scripts/servers.js';
import { appPath } from './measure.js';

const VARIANTS = [
  'nestjs-predestroy',
  'stock hooks',
  "terminus's delay",
  'nestjs-graceful-shutdown',
  'stock hooks, arranged',
];
const [RATE, GRACE_MS, CHECK_MS] = [200, 30_000, 300];

/** A proxy inside the cluster, and a cloud's load balancer, for which a replica has a pod's default delay. */
const BALANCERS = {
  prompt: { failedChecks: 2, delay: '1000', restarts: 20 },
  late: { failedChecks: 34, delay: '5000', restarts: 4 },
};

/** It drops a replica after `failedChecks`, and hides no failure by a retry. */
const haproxyConfig = (ports, failedChecks) => (port) => `
global
  nbthread 1
  maxconn 2000
defaults
  mode http
  retries 0
  timeout connect 2s
  timeout client 30s
  timeout server 30s
  timeout check 2s
listen orders
  bind 127.0.0.1:${port}
  balance roundrobin
  option httpchk GET /ready
${ports.map((replica, index) => `  server replica${index} 127.0.0.1:${replica} check inter ${CHECK_MS}ms fall ${failedChecks} rise 1\n`).join('')}`;

async function startReplica(variant, env, port) {
  const script =
    variant === 'nestjs-predestroy' ? ['sample/dist/main.js'] : [appPath('peer'), variant];
  const replica = await ServiceProcess.start([process.execPath, ...script], {
    ...process.env,
    ...env,
    HOST: '127.0.0.1',
    PORT: port,
  });
  const url = new URL(`http://127.0.0.1:${port}/ready`);
  await untilReady(replica, { url, ready: url, startTimeoutMs: 60_000 }).catch((error) => {
    throw new Error(`${error.message}\n${replica.output}`);
  });
  // HAProxy has seen it by then.
  await setTimeout(700);
  return replica;
}

async function measure(variant, { failedChecks, delay, restarts }) {
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  const env = {
    DATABASE_URL: postgres.url,
    REDIS_URL: redis.url,
    PREDESTROY_READINESS_DELAY: delay,
  };
  const ports = [await freePort(), await freePort()];
  const haproxy = await startHaproxy(haproxyConfig(ports, failedChecks));
  const replicas = await Promise.all(ports.map((port) => startReplica(variant, env, port)));
  const connection = { url: redis.url };
  const [queue, events] = [
    new Queue('receipts', { connection }),
    new QueueEvents('receipts', { connection }),
  ];
  const [ids, stalled] = [[], new Set()];
  events.on('stalled', ({ jobId }) => stalled.add(jobId));

  let failed = 0;
  const request = {
    url: new URL('/orders', haproxy.url),
    method: 'POST',
    headers: { 'content-type': ['application/json'] },
    body: '{"item":"tea"}',
  };
  const load = new Load({ ...request, rate: RATE }, ({ status, body }) =>
    status === 201 ? ids.push(JSON.parse(body).id) : failed++,
  );
  await setTimeout(2000);
  for (let restart = 0; restart < restarts; restart++) {
    const index = restart % 2;
    // A new pod has a new address, so it cannot answer what the balancer still sends to the old one.
    const dropped = setTimeout(failedChecks * CHECK_MS);
    await Promise.all([replicas[index].terminateWithin(GRACE_MS), dropped]);
    await replicas[index].dispose();
    replicas[index] = await startReplica(variant, env, ports[index]);
  }
  load.stop();
  await load.onIdle();

  const database = new pg.Pool({ connectionString: postgres.url });
  const [{ last }] = (await database.query('SELECT max(id) AS last FROM reports')).rows;
  const [{ round }] = (await database.query('SELECT max(id) AS round FROM packing')).rows;
  // All that the two running replicas hold finishes in this time.
  await setTimeout(3000);
  const unfinished = async (table, upTo) =>
    (await database.query(`SELECT FROM ${table} WHERE NOT finished AND id <= $1`, [upTo])).rowCount;
  const { lostTasks, lostCalls } = await countOrders(env, ids);
  // A job that is still active belongs to a replica that is gone, and will stall.
  for (const { id } of await queue.getActive()) stalled.add(id);
  const row = {
    requests: ids.length + failed,
    'failed requests': failed,
    'lost tasks': lostTasks,
    'lost un-awaited calls': lostCalls,
    'failed jobs': await queue.getFailedCount(),
    'stalled jobs': stalled.size,
    'cut cron runs': await unfinished('reports', last),
    'cut loop rounds': await unfinished('packing', round),
  };
  await Promise.all([
    load.dispose(),
    database.end(),
    queue.close(),
    events.close(),
    ...replicas.map((replica) => replica.dispose()),
  ]);
  await Promise.all([haproxy, postgres, redis].map((server) => server.stop()));
  return row;
}

export default async function () {
  for (const [name, balancer] of Object.entries(BALANCERS)) {
    for (const variant of VARIANTS)
      console.log(name, variant, JSON.stringify(await measure(variant, balancer)));
  }
}
