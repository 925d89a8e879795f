import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { connect } from 'amqplib';
import { startRabbitMq } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const broker = useServer(startRabbitMq);

const NAMES = Array.from({ length: 12 }, (_, index) => `m${index}`);
const began = (app) => app.said.filter((line) => line.startsWith('began m'));

async function start(config = {}, backlog = []) {
  const queue = randomUUID();
  const connection = await connect(broker.url);
  afterTest(() => connection.close());
  const channel = await connection.createConfirmChannel();
  for (const name of [queue, `${queue}-requests`]) await channel.assertQueue(name);
  await channel.consume(`${queue}-requests`, ({ content, properties }) =>
    channel.sendToQueue(properties.replyTo, content),
  );
  const send = (...names) => {
    for (const name of names) channel.sendToQueue(queue, Buffer.from(name));
    return channel.waitForConfirms();
  };
  await send(...backlog);
  const app = launch('amqplib', {
    url: broker.url,
    queue,
    style: 'async',
    hasBacklog: backlog.length > 0,
    ...config,
  });
  // Its first messages come while its init hook is still running.
  if (backlog.length > 0) await app.waitFor('began m4').then(() => app.open('ready'));
  await app.ready();

  async function handle(name) {
    app.open(name);
    await send(name);
    await app.waitFor(`wrote ${name}`);
  }
  /** Asserts what the next consumer gets: the messages that were not acknowledged. */
  async function expectLeft(names) {
    await send('last');
    const left = [];
    while (left.at(-1) !== 'last') left.push(String((await channel.get(queue)).content));
    expect(left.toSorted()).toEqual([...names, 'last'].sort());
  }
  const consumers = async () => (await channel.checkQueue(queue)).consumerCount;
  return { app, send, handle, expectLeft, consumers };
}

async function untilCancelled(consumers) {
  while ((await consumers()) > 0);
}

test.each([
  { style: 'async' },
  { style: 'no promise' },
  { style: 'callback API' },
  { holds: 'connection' },
  { reconnects: true },
])(
  'with %j, nothing is fetched after the signal, and what is saved is acknowledged',
  async (config) => {
    const { app, send, expectLeft, consumers } = await start(
      config,
      config.reconnects ? [] : NAMES,
    );
    if (config.reconnects) await send(...NAMES);
    await app.waitFor('began m4');
    app.kill();
    await untilCancelled(consumers);
    await app.settle();
    NAMES.forEach(app.open);
    await app.expectExit(143);
    expect([began(app).length, app.report.clean]).toEqual([5, true]);
    expect(app.report.unansweredAddresses).toEqual([]);
    app.expectOrder('wrote m4', 'phase flush');
    await expectLeft(NAMES.slice(5));
  },
);

test.each([{ tracer: resolve('test/clients') }, { style: 'manager' }])(
  'with %j, which drops the promise of the callback, a slow message is finished and acknowledged',
  async (config) => {
    const { app, send, expectLeft } = await start({ ...config, options: { timeout: '10s' } });
    if (config.tracer) expect(app.said).toContain('is traced: true');
    app.open('connect');
    if (config.style) await app.waitFor('reconnected');
    await send('slow');
    await app.waitFor('began slow');
    app.kill();
    // That line comes after 3 s, which is more than a fifth of `timeout`.
    await app.waitForOutput(/Waiting for running calls \[amqplib message\]/);
    app.open('slow');
    await app.expectExit(143);
    expect(app.report.clean).toBe(true);
    expect(app.report.steps.filter(({ name }) => name.startsWith('amqplib'))).toHaveLength(1);
    await expectLeft([]);
  },
);

test('a consumer that has had no message handles its first, and is cancelled by it', async () => {
  const { app, send, handle, expectLeft, consumers } = await start({ hasSlowRequest: true });
  await app.terminateUntil('intake');
  await handle('first');
  await untilCancelled(consumers);
  await send('m0');
  app.open('request');
  await app.expectExit(143);
  await expectLeft(['m0']);
});

test('the ack of a message that came before the channel was found fetches no other', async () => {
  const { app, expectLeft } = await start({ hasSlowRequest: true, holds: 'late' }, NAMES);
  await app.terminateUntil('intake');
  NAMES.forEach(app.open);
  await app.waitFor('wrote m4');
  app.open('request');
  await app.expectExit(143);
  await expectLeft(NAMES.slice(5));
});

test.each(
  ['amq.rabbitmq.reply-to', '', 'replies'].flatMap((replyTo) => [
    [replyTo, 'the first'],
    [replyTo, 'a later one'],
  ]),
)('a draining message gets its reply through %j, as %s', async (replyTo, which) => {
  const { app, send, handle, expectLeft } = await start({
    replyTo: replyTo.replace('replies', randomUUID()),
  });
  if (which !== 'the first')
    await handle('asks early').then(() => app.waitFor('answered asks early'));
  await send('asks');
  await app.waitFor('began asks');
  await app.terminateUntil('intake');
  app.open('asks');
  await app.expectExit(143);
  expect(app.said).toContain('answered asks');
  await expectLeft([]);
});

test('a batch that only a hook acknowledges holds Drain to its end, and is named', async () => {
  const { app, handle, expectLeft } = await start({
    style: 'no promise',
    options: { timeout: '6s' },
  });
  for (const name of ['first', 'batched']) await handle(name);
  app.kill();
  await app.expectExit(143);
  expect(app.report.work).toEqual([
    { name: 'amqplib message', cause: 'ran-beside-hook', count: 1 },
  ]);
  await expectLeft([]);
});
