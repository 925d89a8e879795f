// The clients that no integration knows: only their connections show that they have work.
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import pg from 'pg';
import { startPostgres, startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { generatePrismaClient } from '../support/prisma.js';
import { startSmtp } from '../support/smtp-server.js';
import { useServer } from '../support/use-server.js';

const packages = resolve('test/clients');
/** More than a pool has connections, so that some wait inside the client. */
const WRITES = 15;
const OFF = { runningCalls: false };
const postgres = useServer(startPostgres);
let lastRun = 0;

beforeAll(async () => {
  generatePrismaClient(packages);
  const client = await new pg.Client(postgres.url).connect();
  await client
    .query('CREATE TABLE entry (id serial PRIMARY KEY, run int)')
    .finally(() => client.end());
});

/** Each holds its server up, until `release()`. */
const SERVERS = {
  async postgres(run) {
    const client = await new pg.Client(postgres.url).connect();
    afterTest(() => client.end());
    await client.query('BEGIN; LOCK TABLE entry');
    return {
      url: postgres.url,
      release: () => client.query('COMMIT'),
      saved: async () => (await client.query('SELECT FROM entry WHERE run = $1', [run])).rowCount,
    };
  },
  async redis(run) {
    const { url, stop } = await startRedis();
    afterTest(stop);
    const client = new Redis(url);
    afterTest(() => client.disconnect());
    await client.client('PAUSE', 60_000, 'WRITE');
    return { url, release: () => client.client('UNPAUSE'), saved: () => client.llen(`run ${run}`) };
  },
  async smtp() {
    const smtp = await startSmtp();
    return { ...smtp, saved: () => smtp.mails };
  },
};

/** The server stays held up for 1.5 s after the signal. */
async function shutDown(serverName, config, phase = 'flush') {
  const run = ++lastRun;
  const { url, port, release, saved } = await SERVERS[serverName](run);
  const app = launch('clients', { packages, url, port, run, ...config });
  const origin = `http://127.0.0.1:${await app.ready()}`;
  for (let sent = 0; sent < WRITES; sent++)
    await fetch(origin, { headers: { connection: 'close' } });
  await app.terminateUntil(phase);
  await sleep(1500);
  await release();
  await app.expectExit(0);
  return { app, saved: await saved() };
}

describe.each([
  ['postgres', { client: 'prisma' }],
  ['postgres', { client: 'pg' }],
  ['redis', { client: 'ioredis' }],
  ['smtp', { client: 'nodemailer' }],
  ['smtp', { client: 'nodemailer', isPooled: true }],
])('on %s, %j', (server, config) => {
  test('has all its writes saved', async () => {
    const { app, saved } = await shutDown(server, config);
    expect([saved, app.report.clean, app.report.unansweredConnections]).toEqual([WRITES, true, 0]);
  });

  test('loses some with runningCalls: false', async () => {
    const { saved } = await shutDown(server, { ...config, options: OFF }, 'close');
    expect(saved).toBeLessThan(WRITES);
  });
});

test('the @PreDestroy hook of a class that extends PrismaClient runs', async () => {
  const app = launch('clients', { packages, url: postgres.url, client: 'prisma' });
  await app.ready();
  app.kill();
  await app.expectExit(0);
  expect(app.step('Prisma.close')).toMatchObject({ status: 'ok' });
});

test('sendMail() of @nestjs-modules/mailer is a running call, and holds Drain', async () => {
  const { app, saved } = await shutDown('smtp', { client: 'mailer' }, 'drain');
  expect([saved, app.report.clean]).toEqual([WRITES, true]);
  expect(app.step('tracked work').durationMs).toBeGreaterThan(1000);
});
