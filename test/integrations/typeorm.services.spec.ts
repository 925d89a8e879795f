import { beforeAll, expect, test } from '@jest/globals';
import pg from 'pg';
import { startPostgres } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const postgres = useServer(startPostgres);
let lastId = 0;

beforeAll(async () => {
  const client = await new pg.Client(postgres.url).connect();
  await client.query('CREATE TABLE saved (id int)').finally(() => client.end());
});

/** Starts the fixture, and waits until its work is held up. */
async function withWork(work, config = {}) {
  const id = ++lastId;
  const client = await new pg.Client(postgres.url).connect();
  afterTest(() => client.end());
  const count = async (sql) => (await client.query(sql, [id])).rowCount;
  await count('SELECT pg_advisory_lock($1)');
  const app = launch('typeorm', { url: postgres.url, id, work, ...config });
  await app.ready();
  if (work !== 'query') await app.waitFor('paused');
  else while ((await count('SELECT FROM pg_locks WHERE objid = $1 AND NOT granted')) === 0);
  return {
    app,
    release: () => (app.open('work'), count('SELECT pg_advisory_unlock($1)')),
    isOlderThan: (interval) =>
      count(
        `SELECT $1::int FROM pg_stat_activity WHERE xact_start < now() - interval '${interval}'`,
      ),
    saved: () => count('SELECT FROM saved WHERE id = $1'),
  };
}

test.each([
  ['query', false],
  ['query', true],
  ['transaction', false],
  ['transaction', true],
  ['runner', false],
])('a %s ends before its DataSource closes (in a field: %s)', async (work, isHeld) => {
  const { app, release, saved } = await withWork(work, { isHeld });
  await app.terminateUntil('drain');
  await release();
  await app.exit;
  app.expectOrder('done', 'phase flush');
  expect([await saved(), app.report.clean]).toEqual([1, true]);
  expect(app.output).not.toContain('could not attach');
});

test('a transaction that is older than timeout is no loop', async () => {
  const { app, release, saved, isOlderThan } = await withWork('transaction', {
    isHeld: true,
    options: { timeout: '2s' },
  });
  while (!(await isOlderThan('2.3 s')));
  await app.terminateUntil('drain');
  await release();
  await app.exit;
  app.expectOrder('done', 'phase flush');
  expect([await saved(), app.report.clean]).toEqual([1, true]);
});

test.each([
  ['query', false],
  ['transaction', false],
  ['transaction', true],
])(
  'a %s that never ends is cut, and named (another application has had the DataSource: %s)',
  async (work, isShared) => {
    const { app } = await withWork(work, { isShared, options: { timeout: '2s' } });
    app.kill();
    await app.expectExit(1);
    expect(app.report.work).toEqual([{ name: `TypeORM ${work}`, cause: 'work-cut', count: 1 }]);
    expect(app.step('TypeOrmCoreModule.onApplicationShutdown').status).toBe('ok');
  },
);

test.each([
  { integrations: { typeorm: false } },
  { runningCalls: { ignore: ['TypeORM transaction'] } },
])('with %j the transaction is lost', async (options) => {
  const { app, saved } = await withWork('transaction', { options });
  app.kill();
  await app.exit;
  expect([await saved(), app.report.clean]).toEqual([0, true]);
});

test('results and errors are as on Nest alone, and what has ended holds nothing back', async () => {
  const observe = async (hasModule) => {
    const config = { url: postgres.url, work: 'ended', hasModule, options: { timeout: '10m' } };
    const app = launch('typeorm', config);
    await app.waitFor('done');
    const { said } = app;
    app.kill();
    await app.exit;
    return said;
  };
  const [alone, withModule] = await Promise.all([false, true].map(observe));
  expect(withModule).toEqual(alone);
  expect(alone).toHaveLength(5);
});
