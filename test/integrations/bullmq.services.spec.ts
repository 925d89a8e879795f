import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { deferred } from '../support/deferred.js';
import { launch } from '../support/launch.js';
import { isAtLeast } from '../support/packages.js';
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
  const relaunch = () => launch('bullmq', { queue: name, connection, ...config });
  return { app, queue, name, counts, relaunch };
}

test('an active job finishes and adds a child, and no job is fetched after the trigger', async () => {
  const { app, queue, name, counts } = await withActiveJob();
  await app.terminateUntil('intake');
  await queue.add('late', {});
  app.open('a');
  await app.waitFor('phase drain');
  await app.settle();
  app.open('listener');
  await app.expectExit(143);
  app.expectOrder('wrote a', 'phase drain', 'wrote listener', 'phase flush');
  expect(await counts()).toMatchObject({ completed: 1, waiting: 2, active: 0, failed: 0 });
  expect(app.step(`bullmq ${name}`).status).toBe('ok');
});

test('a job of an inline processor finishes too', async () => {
  const { app, counts } = await withActiveJob({}, '-inline');
  await app.terminateUntil('intake');
  app.open('a');
  await app.expectExit(143);
  app.expectOrder('wrote a', 'phase drain');
  expect(await counts()).toMatchObject({ completed: 1, active: 0, failed: 0 });
});

test('a job that outlasts its time and meets the closed database goes back to the queue', async () => {
  const { app, name, counts } = await withActiveJob({
    options: { timeout: '3s', reserve: '2.5s' },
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

test('a job that outlasts two shutdowns is told so, and is handed back each time', async () => {
  const { app, counts, relaunch } = await withActiveJob({
    options: { timeout: '1s', reserve: '900ms' },
  });
  for (const start of [() => app, relaunch]) {
    const current = start();
    await current.waitFor('began a');
    current.kill();
    await current.expectExit(1);
    // Earlier releases give a processor no signal.
    if (isAtLeast('bullmq', '5.81')) current.expectOrder('told a', 'database closed');
    expect(await counts()).toMatchObject({ waiting: 1, active: 0, failed: 0 });
  }
});

test('an @OnQueueEvent listener for the job that drains finishes, and hears of nothing later', async () => {
  const { app, queue } = await withActiveJob({ queueEvents: true });
  await app.terminateUntil('intake');
  for (const name of ['a', 'listener']) app.open(name);
  await app.waitFor('began queue event');
  await app.waitFor('phase drain');
  await app.settle();
  await app.settle();
  await queue.add('late', {});
  await app.settle();
  app.open('queue event');
  await app.expectExit(143);
  app.expectOrder('wrote queue event', 'phase flush');
  expect(app.said).not.toContain('heard of late');
});

test('a signal while the connections are still opening is no failure', async () => {
  const connection = { host: '127.0.0.1', port: redis.port };
  await launch('bullmq', {
    queue: randomUUID(),
    connection,
    queueEvents: true,
    signalsAtOnce: true,
  }).expectExit(143);
});

// Version 6 waits for the connection, as with a frozen Redis.
const onVersion5 = isAtLeast('bullmq', '5.81') && !isAtLeast('bullmq', '6') ? test : test.skip;

onVersion5('so does one while Redis has not yet told its version', async () => {
  const [sockets, held, allHeld] = [new Set(), new Set(), deferred()];
  const proxy = createServer((socket) => {
    const upstream = connect(redis.port, '127.0.0.1').on('error', () => {});
    upstream
      .pipe(socket)
      .on('error', () => {})
      .on('close', () => upstream.destroy());
    sockets.add(socket);
    socket.on('data', (data) => {
      if (!held.has(socket) && !/\binfo\b/i.test(data)) upstream.write(data);
      else if (held.add(socket).size === sockets.size) allHeld.resolve();
    });
  }).listen(0, '127.0.0.1');
  afterTest(() => void proxy.close());
  await once(proxy, 'listening');

  // Without the ready check, the first INFO is BullMQ's and not that of ioredis.
  const connection = { host: '127.0.0.1', port: proxy.address().port, enableReadyCheck: false };
  const app = launch('bullmq', { queue: randomUUID(), connection, staysUnconnected: true });
  await Promise.all([app.waitFor('created'), allHeld.promise]);
  app.kill();
  await app.expectExit(143);
});

test('without the integration the database closes under the job', async () => {
  const { app } = await withActiveJob({
    options: { runningCalls: false, integrations: { bullmq: false } },
  });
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
