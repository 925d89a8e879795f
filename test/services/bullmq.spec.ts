import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const redis = useServer(startRedis);

/** Starts the fixture, with the job `a` active on its queue or on the one with inline processors. */
async function withActiveJob(config = {}, suffix = '') {
  const name = randomUUID();
  const connection = { host: '127.0.0.1', port: redis.port };
  const app = launch('bullmq', { queue: name, connection, ...config });
  const client = new Redis(connection);
  const queue = new Queue(name + suffix, { connection: client });
  afterTest(() => queue.close().then(() => client.quit()));
  await queue.add('a', {});
  await app.ready();
  await app.waitFor('began a');
  const counts = () => queue.getJobCounts('waiting', 'active', 'completed', 'failed');
  return { app, queue, name, counts };
}

test('an active job finishes and adds a child, and no job is fetched after the trigger', async () => {
  const { app, queue, name, counts } = await withActiveJob();
  await app.terminateUntil('intake');
  await queue.add('late', {});
  app.open('a');
  await app.waitFor('began listener');
  await app.settle();
  app.open('listener');
  await app.expectExit(0);
  app.expectOrder('wrote a', 'wrote listener', 'phase drain');
  expect(await counts()).toMatchObject({ completed: 1, waiting: 2, active: 0, failed: 0 });
  expect(app.step(`bullmq ${name}`).status).toBe('ok');
});

test('a job of an inline processor finishes too', async () => {
  const { app, counts } = await withActiveJob({}, '-inline');
  await app.terminateUntil('intake');
  app.open('a');
  await app.expectExit(0);
  app.expectOrder('wrote a', 'phase drain');
  expect(await counts()).toMatchObject({ completed: 1, active: 0, failed: 0 });
});

test('a job that outlasts its time and meets the closed database goes back to the queue', async () => {
  const { app, name, counts } = await withActiveJob({
    options: { timeout: '8s', reserve: '7s' },
    holdAfterDatabase: true,
  });
  app.kill();
  await app.waitFor('database closed');
  app.open('a');
  await app.waitFor('lost a');
  app.open('after database');
  await app.expectExit(1);
  expect(app.step(`bullmq ${name}`).error).toContain('waiting for job a');
  expect(await counts()).toMatchObject({ waiting: 1, active: 0, failed: 0 });
});

test('without the integration the database closes under the job', async () => {
  const { app } = await withActiveJob({ options: { integrations: { bullmq: false } } });
  await app.expectLossOf('a');
});

test('with Redis frozen the step times out and is named, and the rest still runs', async () => {
  const { app, name } = await withActiveJob({ options: { timeout: '2s' } });
  redis.freeze();
  afterTest(redis.thaw);
  app.kill();
  app.open('a');
  await app.expectExit(1);
  expect(app.step(`bullmq ${name}`).status).toBe('timed-out');
  app.expectOrder('database closed', 'phase final');
});
