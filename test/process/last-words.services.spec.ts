// What other packages still do when a shutdown has all but ended.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/servers.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { isUnderTest, PACKAGES } from '../support/packages.js';
import { useServer } from '../support/use-server.js';

const redis = useServer(startRedis);
const withNewest = PACKAGES ? test.skip : test;

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void server.close());
  return server.address().port;
}

/** Holds a connection to the test for as long as its process lives. It ends when the test hangs up. */
const PROCESSOR = `module.exports = ({ data }) => new Promise(() => {
  require('node:net').connect(data.port, '127.0.0.1').on('close', () => process.exit());
});`;

for (const kind of ['bull', 'bullmq'].filter(isUnderTest)) {
  test(`the child process of a sandboxed ${kind} job that is handed back has ended`, async () => {
    const processor = join(scratchFolder(), 'processor.js');
    writeFileSync(processor, PROCESSOR);
    const server = createTcpServer();
    const app = launch('sandboxed', {
      kind,
      processor,
      queue: randomUUID(),
      connection: { host: '127.0.0.1', port: redis.port },
      job: { port: await listening(server) },
      options: { timeout: '4s', reserve: '3s' },
    });
    const [child] = await once(server, 'connection');
    afterTest(() => child.destroy());
    app.kill();
    await once(child.resume(), 'close');
    await app.expectExit(1);
    expect([app.said.includes('waiting 1'), app.report.handedBack.length]).toEqual([true, 1]);
  });
}

withNewest.each([undefined, 'chat'])(
  "a hook can emit, and then quit the clients of socket.io's Redis adapter (namespace: %s)",
  async (namespace) => {
    const replica = new Redis(redis.port, '127.0.0.1');
    afterTest(() => replica.disconnect());
    await replica.psubscribe('socket.io#*');
    const heard = once(replica, 'pmessage');
    const app = launch('redis-gateway', { port: redis.port, namespace });
    await app.ready();
    app.kill();
    await app.expectExit(0);
    expect((await heard)[2]).toContain('goodbye');
  },
);

withNewest("dd-trace sends the last request's trace", async () => {
  let traces = '';
  const agent = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url.endsWith('/traces')) traces += body;
    response.end('{}');
  });
  const config = {
    packages: resolve('test/clients'),
    agent: `http://127.0.0.1:${await listening(agent)}`,
  };
  const env = {
    DD_INSTRUMENTATION_TELEMETRY_ENABLED: 'false',
    DD_REMOTE_CONFIGURATION_ENABLED: 'false',
    DD_CRASHTRACKING_ENABLED: 'false',
  };
  const app = launch('dd-trace', config, { env });
  const response = fetch(`http://127.0.0.1:${await app.ready()}`);
  await app.waitFor('began request');
  app.kill();
  app.open('request');
  await response;
  await app.expectExit(0);
  expect(traces).toContain('the last request');
});
