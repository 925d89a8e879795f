import { once } from 'node:events';
import { resolve } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../scripts/free-port.js';
import { afterTest } from '../support/cleanup.js';
import { clientProxySuite } from '../support/client-proxy-suite.js';
import { terminateWithQueue, untilRefused } from '../support/http-clients.js';
import { launch } from '../support/launch.js';
import { startMicroservice, transportSuite } from '../support/transport-suite.js';

describe('TCP', () => {
  let port;
  const configure = async () => {
    port = await freePort();
    return {
      server: { transport: Transport.TCP, options: { host: '127.0.0.1', port, retryAttempts: 5 } },
    };
  };
  transportSuite('tcp', configure);
  clientProxySuite(configure);

  test('on a connection that is still open a request is sent elsewhere, and an event is handled', async () => {
    const { app, client, request, emit } = await startMicroservice(configure);
    const reply = request('a');
    await app.waitFor('began a');
    await app.terminateUntil('intake');
    await untilRefused(port);
    await app.settle();
    await expect(request('late')).rejects.toMatchObject({
      code: 'SHUTTING_DOWN',
      message: expect.stringContaining('another replica'),
    });
    await emit('b');
    await app.waitFor('began b');
    const disconnected = once(client.socket.netSocket, 'close');
    app.open('a');
    await reply;
    // With its last connection gone, `retryAttempts` must not make it listen again.
    await disconnected;
    await app.settle();
    await app.settle();
    await untilRefused(port);
    for (const name of ['b', 'b chained']) app.open(name);
    await app.expectExit(0);
    app.expectOrder('wrote b', 'database closed');
    expect(app.said).not.toContain('began late');
  });

  test('requests on connections that had not been accepted at the signal are answered', async () => {
    const { app, prefix } = await startMicroservice(configure);
    const names = Array.from({ length: 20 }, (_, index) => `queued ${index}`);
    const replies = await terminateWithQueue(app, port, async () => {
      const options = { transport: Transport.TCP, options: { host: '127.0.0.1', port } };
      const clients = names.map(() => ClientProxyFactory.create(options));
      afterTest(() => clients.forEach((client) => client.close()));
      await Promise.all(clients.map((client) => client.connect()));
      return names.map((name, index) =>
        lastValueFrom(clients[index].send(`${prefix}.request`, { name })),
      );
    });
    for (const name of names) app.open(name);
    expect(await Promise.all(replies)).toEqual(names.map((name) => ({ name })));
    await app.expectExit(0);
  });

  test('closing it alone in a hybrid application drains it, and HTTP serves on', async () => {
    const { app, request } = await startMicroservice(configure, {
      hybrid: true,
      closesAlone: true,
    });
    const reply = request('a');
    await app.waitFor('began a');
    app.open('close');
    await untilRefused(port);
    app.open('a');
    expect(await reply).toEqual({ name: 'a' });
    await app.waitFor('closed alone');
    expect((await fetch(`http://127.0.0.1:${await app.ready()}`)).status).toBe(404);
    expect(app.said).not.toContain('database closed');
    app.kill();
    await app.expectExit(0);
    app.expectOrder('wrote a', 'closed alone', 'database closed');
  });

  test('one that was closed alone and listens again is stopped again', async () => {
    const { app, request } = await startMicroservice(configure, {
      hybrid: true,
      closesAlone: true,
    });
    for (const gate of ['close', 'listen']) app.open(gate);
    await app.waitFor('listens again');
    const reply = request('a');
    await app.waitFor('began a');
    await app.terminateUntil('intake');
    await untilRefused(port);
    app.open('a');
    expect(await reply).toEqual({ name: 'a' });
    await app.expectExit(0);
  });

  test('it serves through the readiness delay', async () => {
    const { app, request } = await startMicroservice(configure, {
      options: { timeout: '10m', readinessDelay: '5m' },
    });
    await app.terminateUntil('announce');
    app.open('a');
    expect(await request('a')).toEqual({ name: 'a' });
  });
});

describe('gRPC', () => {
  const configure = async () => {
    const options = {
      url: `127.0.0.1:${await freePort()}`,
      package: 'test',
      protoPath: resolve('test/fixtures/work.proto'),
    };
    return { server: { transport: Transport.GRPC, options } };
  };
  transportSuite('grpc', configure, { hasEvents: false });

  test.each(['injected', 'decorated'])('a call of an %s client is awaited', async (name) => {
    const { server } = await configure();
    const remote = launch('microservice', { server });
    const app = launch('grpc-client', { client: server, name });
    await Promise.all([remote.ready(), app.ready()]);
    await app.terminateUntil('drain');
    await remote.waitFor(`began ${name}`);
    remote.open(name);
    await app.expectExit(0);
    app.expectOrder(`wrote ${name}`, 'database closed');
  });

  test('a new call gets UNAVAILABLE', async () => {
    const { app, request } = await startMicroservice(configure);
    request('a').catch(() => {});
    await app.waitFor('began a');
    await app.terminateUntil('intake');
    await expect(request('late')).rejects.toMatchObject({ code: 14 });
  });
});

describe('a custom transport', () => {
  const idsOf = (app, verb) =>
    app.said.filter((line) => line.startsWith(`${verb} `)).map((line) => line.slice(verb.length));

  test('is closed once, at its first idle moment, and needs no readiness delay', async () => {
    const options = { timeout: '10m', readinessDelay: '1m' };
    const app = launch('custom-transport', { isSerial: true, options });
    await app.waitFor('began 1');
    await app.terminateUntil('intake');
    app.open('first');
    await app.expectExit(0);
    app.expectOrder('acked 1', 'transport closed', 'phase drain');
    expect(idsOf(app, 'acked')).toEqual(idsOf(app, 'began'));
  });

  test('that is never idle is closed after a fifth of timeout, and its handlers finish', async () => {
    const app = launch('custom-transport', { options: { timeout: '5s' } });
    await app.waitFor('began 3');
    app.kill();
    await app.waitFor('transport closed');
    app.open('first');
    await app.expectExit(0);
    app.expectOrder('transport closed', 'wrote 1', 'phase drain');
    expect(idsOf(app, 'wrote').sort()).toEqual(idsOf(app, 'began').sort());
    expect(app.report.clean).toBe(true);
  });
});
