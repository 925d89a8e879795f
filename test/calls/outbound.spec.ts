// Requests that nobody awaits, over HTTP/2, gRPC and a proxy. undeclared.spec.ts has plain HTTP/1.
import { on, once } from 'node:events';
import { createServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { describe, expect, test } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { deferred } from '../support/deferred.js';
import { certificate } from '../support/http-clients.js';
import { launch } from '../support/launch.js';

/** Node 20 has no diagnostics channels for HTTP/2. */
const describeHttp2 = parseInt(process.versions.node) >= 22 ? describe : describe.skip;

/** A wait that the module has no reason for then outlasts the test. */
const PATIENT = { timeout: '10m' };

/**
 * The server's own slowness. A wait that does not see a request still looks a few times, 10 ms apart, and would
 * by chance take in an answer that came at once. More time cannot fail a test.
 */
const outlastQuietPolls = () => sleep(300);

const send = (config) =>
  launch(
    'outbound',
    { options: PATIENT, ...config },
    { env: { NODE_TLS_REJECT_UNAUTHORIZED: '0' } },
  );

async function listening(server) {
  server.on('connection', (socket) => afterTest(() => socket.destroy()));
  afterTest(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const requests = on(server, 'request');
  const nextResponse = async () => (await requests.next()).value[1];
  return { host: `127.0.0.1:${server.address().port}`, nextResponse };
}

describeHttp2('a fetch() over HTTP/2', () => {
  async function sent(config) {
    const { host, nextResponse } = await listening(createSecureServer(certificate));
    const app = send({ client: 'fetch over HTTP/2', url: `https://${host}`, ...config });
    return { app, host, nextResponse, response: await nextResponse() };
  }

  test.each([
    ['GET', 'flush'],
    ['POST', 'drain'],
  ])('that is a %s gets its answer in %s', async (method, phase) => {
    const { app, response } = await sent({ method });
    await app.terminateUntil(phase);
    await outlastQuietPolls();
    response.end('done');
    await app.expectExit(0);
    app.expectOrder(`phase ${phase}`, 'wrote answer', 'phase close');
    expect(app.report).toMatchObject({ clean: true, unansweredConnections: 0 });
  });

  test('that a hook sends on a connection that is open gets its answer before the exit', async () => {
    const { app, response, nextResponse } = await sent({
      method: 'GET',
      reader: 'none',
      sendsAgain: true,
    });
    response.end();
    await app.waitFor('headers');
    app.kill();
    const second = await nextResponse();
    await outlastQuietPolls();
    second.end();
    await app.expectExit(0);
    app.expectOrder('headers', 'phase close', 'headers');
  });

  test('whose large answer nobody reads does not hold Drain, and is named once', async () => {
    const { app, host, response } = await sent({ method: 'POST', reader: 'none' });
    response.end(Buffer.alloc(1_000_000));
    await app.waitFor('headers');
    app.kill();
    await app.expectExit(0);
    expect(app.report.work).toEqual([{ name: `POST ${host}`, cause: 'open-request', count: 1 }]);
  });

  test('whose answer is read slowly, for seconds, is awaited', async () => {
    const { app, response } = await sent({ method: 'POST', reader: 'slow' });
    response.end(Buffer.alloc(2_000_000));
    await app.waitFor('headers');
    app.kill();
    await app.expectExit(0);
    app.expectOrder('wrote answer', 'phase flush');
  });
});

describeHttp2('a gRPC call whose server sends its headers early', () => {
  async function sent(method, options = PATIENT) {
    const arrival = deferred();
    const handle = (call, answer) => {
      call.sendMetadata(new grpc.Metadata());
      arrival.resolve({ call, answer });
    };
    const server = new grpc.Server();
    server.addService(loadSync('test/fixtures/work.proto')['test.Work'], {
      request: handle,
      rows: handle,
    });
    afterTest(() => server.forceShutdown());
    const bind = promisify(server.bindAsync.bind(server));
    const url = `127.0.0.1:${await bind('127.0.0.1:0', grpc.ServerCredentials.createInsecure())}`;
    const app = send({ client: 'grpc', url, method, options });
    await app.waitFor('headers');
    const named = [{ name: `POST ${url}`, cause: 'open-request', count: 1 }];
    return { app, named, ...(await arrival.promise) };
  }

  test('gets its answer in Drain', async () => {
    const { app, answer } = await sent('request');
    await app.terminateUntil('drain');
    await outlastQuietPolls();
    answer(null, { name: 'a' });
    await app.expectExit(0);
    app.expectOrder('wrote answer', 'phase flush');
    expect(app.report.clean).toBe(true);
  });

  test('is a stream once its first message has come, and holds nothing back', async () => {
    const { app, call, named } = await sent('rows');
    call.write({ name: 'a' });
    await app.waitFor('row');
    app.kill();
    await app.expectExit(0);
    expect(app.report.work).toEqual(named);
  });

  test('may be a quiet subscription if nothing follows, and is named without failing', async () => {
    const { app, named } = await sent('rows', { timeout: '3s' });
    app.kill();
    await app.expectExit(0);
    expect(app.report.work).toEqual(named);
  });
});

test.each(['undici-6', 'undici-7'])("the tunnel of %s's ProxyAgent is no work", async (name) => {
  const tunnels = createServer().on('connect', ({ url }, client) => {
    const remote = connect(Number(url.split(':')[1]), '127.0.0.1');
    for (const socket of [client, remote]) socket.on('error', () => {});
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(remote).pipe(client);
  });
  const [proxy, remote] = await Promise.all([listening(tunnels), listening(createServer())]);
  const addresses = { proxy: `http://${proxy.host}`, url: `http://${remote.host}` };
  const app = send({ client: 'proxied', package: name, method: 'POST', ...addresses });
  const response = await remote.nextResponse();
  await app.terminateUntil('drain');
  response.end('done');
  await app.expectExit(0);
  app.expectOrder('wrote answer', 'phase flush');
  expect(app.report).toMatchObject({ clean: true, work: [] });
});
