// Only `npm run test:versions` installs Vendure.
import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from '@jest/globals';
import pg from 'pg';
import { startPostgres, startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { fixturePath, launch } from '../support/launch.js';
import { isUnderTest, PACKAGES } from '../support/packages.js';
import { useServer } from '../support/use-server.js';

const env = { VENDURE_DISABLE_TELEMETRY: 'true' };

(PACKAGES && isUnderTest('@vendure/core') ? describe : describe.skip)("Vendure's worker", () => {
  const postgres = useServer(startPostgres);
  beforeAll(() => {
    const config = { url: postgres.url, queue: 'none', createsSchema: true };
    return launch('vendure', config, { env }).expectExit(0);
  }, 120_000);

  async function start(config) {
    const queue = randomUUID();
    const client = await new pg.Client(postgres.url).connect();
    afterTest(() => client.end());
    await client.query('SELECT pg_advisory_lock(1)');
    const app = launch('vendure', { url: postgres.url, queue, ...config }, { env });
    await app.ready();
    const sql = 'SELECT state FROM job_record WHERE "queueName" = $1 ORDER BY id';
    const states = async () => (await client.query(sql, [queue])).rows.map(({ state }) => state);
    return { app, client, states };
  }

  test.each([
    [{ hasModule: false }, 'PENDING'],
    [{}, 'PENDING'],
    [{ options: { timeout: '55s' } }, 'PENDING'],
    [{ options: { timeout: '9s' } }, 'PENDING'],
    [{ options: { integrations: { vendure: false }, stopFirst: ['JobQueueService'] } }, 'PENDING'],
    [{ options: { integrations: { vendure: false } } }, 'RUNNING'],
  ])(
    'with %j, a job that goes on and on is left %s',
    async (config, state) => {
      const { app, states } = await start({ jobs: ['long'], ...config });
      await app.waitFor('began long');
      app.kill();
      await app.exit;
      expect(await states()).toEqual([state]);
      const isDrained = config.hasModule !== false && !config.options?.integrations;
      // The hand-back calls a subscriber of Vendure's, whose provider injects `JobQueueService`.
      if (isDrained)
        expect(app.report.work.filter(({ name }) => name !== 'Exports.run')).toEqual([]);
      expect(app.output.includes('"handedBack":[{')).toBe(isDrained);
    },
    120_000,
  );

  test("a job that uses a plugin's pool is handed back before that closes", async () => {
    const { app, states } = await start({ jobs: ['in place'] });
    await app.waitFor('began in place');
    app.kill();
    await app.expectExit(143);
    expect([await states(), app.report.handedBack.length]).toEqual([['PENDING'], 1]);
  }, 120_000);

  test.each([
    ['true', []],
    [
      'false',
      [expect.stringMatching(/^The timer of @vendure\/core\/.*stopFirst: \[JobQueueService\]/)],
    ],
  ])('with the integration set to %s, check finds %j', async (isOn, expected) => {
    const FIXTURE = JSON.stringify({ url: postgres.url, queue: randomUUID() });
    const variables = { ...env, FIXTURE, PREDESTROY_INTEGRATIONS_VENDURE: isOn };
    const { stdout } = await cli(
      ['check', '--json', '--', process.execPath, fixturePath('vendure')],
      variables,
    );
    const polls = JSON.parse(stdout).findings.filter(({ message }) =>
      message.includes('@vendure/'),
    );
    expect(polls.map(({ message }) => message)).toEqual(expected);
  });

  test('it claims no job after the signal, and finishes the three that it has', async () => {
    const jobs = ['a', 'b', 'c', 'd', 'e'];
    const { app, states } = await start({ jobs });
    await app.waitFor('began c');
    await app.terminateUntil('intake');
    for (const name of jobs) app.open(name);
    await app.expectExit(143);
    expect(await states()).toEqual(['COMPLETED', 'COMPLETED', 'COMPLETED', 'PENDING', 'PENDING']);
    expect(app.report.clean).toBe(true);
    expect(app.output).not.toContain('could not attach');
  });

  if (isUnderTest('@vendure/job-queue-plugin')) {
    test('with BullMQ it claims none either, and its queue stays open', async () => {
      const redis = await startRedis();
      afterTest(redis.stop);
      const jobs = ['a', 'b', 'c', 'd', 'e'];
      const { app } = await start({ jobs, redis: redis.port });
      await app.waitFor('began c');
      await app.terminateUntil('intake');
      for (const name of jobs) app.open(name);
      await app.expectExit(143);
      expect(app.said.filter((line) => /^(began|wrote)/.test(line))).toHaveLength(6);
      expect([app.step('adds a job').status, app.report.clean]).toEqual(['ok', true]);
    });
  }

  test('a scheduled task that is in the middle of a query finishes', async () => {
    const { app, client } = await start({ hasTask: true });
    while ((await client.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount === 0);
    app.kill();
    // By then the queues have stopped, and nothing else holds the shutdown.
    await app.waitFor('ended JobQueueService.onModuleDestroy (stopFirst)');
    await app.settle();
    await client.query('SELECT pg_advisory_unlock(1)');
    await app.waitFor('queried');
    await app.settle();
    app.open('task');
    await app.expectExit(143);
    app.expectOrder('task done', 'phase drain');
    expect(app.report.clean).toBe(true);
  });
});
