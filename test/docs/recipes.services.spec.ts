// Runs the recipes for NATS JetStream and Redis as docs/recipes.md has them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { AckPolicy, jetstream, jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { Redis } from 'ioredis';
import ts from 'typescript';
import { startNats, startRedis } from '../../scripts/servers.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { launch, linesOf } from '../support/launch.js';
import { blocksOf } from '../support/markdown.js';
import { useServer } from '../support/use-server.js';

const nats = useServer(startNats);
const redis = useServer(startRedis);
const BACKLOG = Array.from({ length: 2000 }, (_, n) => String(n));

function launchRecipe(kind, config) {
  const code = blocksOf('docs/recipes.md', 'ts').find((one) => one.startsWith(`// src/${kind}.ts`));
  const recipe = join(scratchFolder(), 'recipe.cjs');
  writeFileSync(recipe, ts.transpile(code, { target: 'ES2023', module: 'CommonJS' }));
  return launch('recipe', { kind, recipe, ...config });
}

/** Lets the held messages go on only when nothing else holds the shutdown. */
async function expectCleanEnd(app) {
  app.open('request');
  await app.settle();
  expect(app.said).not.toContain('phase drain');
  app.open('held');
  await app.expectExit(143);
  expect([app.report.clean, app.stderr]).toEqual([true, '']);
}

test('JetStream: what was fetched is handled and acked, and the next process gets the rest', async () => {
  const connection = await connect({ servers: nats.url });
  afterTest(() => connection.close());
  const manager = await jetstreamManager(connection);
  await manager.streams.add({ name: 'shop', subjects: ['orders'] });
  await manager.consumers.add('shop', { durable_name: 'orders', ack_policy: AckPolicy.Explicit });
  await Promise.all(BACKLOG.map((value) => jetstream(connection).publish('orders', value)));
  const config = { url: nats.url, stream: 'shop' };

  const first = launchRecipe('jetstream', { ...config, holdsFrom: 503 });
  await first.waitFor('began 503');
  await first.terminateUntil('intake');
  await expectCleanEnd(first);
  const handled = linesOf(first, 'wrote');
  expect(handled.length).toBeLessThanOrEqual(503 + 20);
  expect(await manager.consumers.info('shop', 'orders')).toMatchObject({
    num_ack_pending: 0,
    num_pending: BACKLOG.length - handled.length,
  });

  const second = launchRecipe('jetstream', config);
  await second.waitFor(`wrote ${BACKLOG.at(-1)}`);
  expect([...handled, ...linesOf(second, 'wrote')]).toEqual(BACKLOG);
});

test('Redis: all that the subscriber was sent is handled, and it is sent no more', async () => {
  const publisher = new Redis(redis.url);
  afterTest(() => publisher.disconnect());
  const app = launchRecipe('subscriber', { url: redis.url, holdsFrom: 0 });
  await app.ready();
  await Promise.all(BACKLOG.map((value) => publisher.publish('orders', value)));
  app.kill();
  // PUBLISH answers with the number of subscribers that it has reached.
  const sent = [...BACKLOG];
  while (await publisher.publish('orders', String(sent.length))) sent.push(String(sent.length));
  await app.waitFor('phase intake');
  await expectCleanEnd(app);
  expect(linesOf(app, 'wrote')).toEqual(sent);
});
