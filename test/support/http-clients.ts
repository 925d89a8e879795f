import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import tls from 'node:tls';
import selfsigned from 'selfsigned';
import { afterTest } from './cleanup.js';
import { launch } from './launch.js';

const host = '127.0.0.1';
const pems = await selfsigned.generate([{ name: 'commonName', value: 'localhost' }], {
  keyType: 'ec',
  algorithm: 'sha256',
});
export const certificate = { key: pems.private, cert: pems.cert };
const trust = { ca: pems.cert, servername: 'localhost' };

export const HTTP1 = ['express http', 'express https', 'fastify http', 'fastify https'];
export const HTTP2 = ['fastify h2c', 'fastify h2'];

/** Starts the HTTP fixture as one of the variants above, with clients that speak its protocol. */
export async function serve(variant: string, config = {}, launchOptions = {}) {
  const [platform, protocol] = variant.split(' ');
  const isSecure = protocol === 'https' || protocol === 'h2';
  const isHttp2 = protocol.startsWith('h2');
  const app = launch(
    'http',
    { platform, tls: isSecure ? certificate : undefined, http2: isHttp2, ...config },
    launchOptions,
  );
  const port = await app.ready();
  const client = (options = {}) => (isHttp2 ? http2Client : http1Client)(port, isSecure, options);
  return {
    app,
    port,
    client,
    /** One request, on a connection of its own. */
    get: (path: string, headers = {}) => client({ keepAlive: false }).get(path, headers),
    socket: (options = {}) => rawSocket(isSecure ? tls : net, { host, port, ...trust, ...options }),
  };
}

/** `open` gives the response as soon as its head is there, and `get` reads all of it. */
function withGet(client) {
  afterTest(client.destroy);
  const get = async (path, headers) => {
    const { stream, ...head } = await client.open(path, { headers });
    return { ...head, body: await text(stream) };
  };
  return { ...client, get };
}

function http1Client(port, isSecure, { keepAlive = true, ...target }) {
  const module = isSecure ? https : http;
  const agent = new module.Agent({ keepAlive, maxSockets: 1, ...trust });
  return withGet({
    destroy: () => agent.destroy(),
    async open(path, options) {
      const request = module.request({ host, port, path, agent, ...target, ...options }).end();
      const [stream] = await once(request, 'response');
      return { status: stream.statusCode, headers: stream.headers, stream };
    },
  });
}

function http2Client(port, isSecure, { keepAlive = true, onGoAway = () => {} }) {
  let session;
  const client = withGet({
    destroy: () => session?.destroy(),
    async open(path, { method = 'GET', headers } = {}) {
      if (!session || session.closed || session.destroyed) {
        session = http2.connect(`${isSecure ? 'https' : 'http'}://${host}:${port}`, trust);
        await once(session.on('error', () => {}).on('goaway', onGoAway), 'connect');
      }
      const stream = session
        .request({ ':path': path, ':method': method, ...headers })
        .on('error', () => {})
        .end();
      const cut = once(stream, 'close').then(() =>
        Promise.reject(new Error('The stream was cut.')),
      );
      cut.catch(() => {});
      // Once it has seen a GOAWAY, Node does not write a request that it had only queued.
      const unwritten = once(stream, 'frameError').then(() => []);
      const [head] = await Promise.race([once(stream, 'response'), unwritten, cut]);
      if (!head) return client.open(path, { method, headers });
      if (!keepAlive) session.close();
      return { status: head[':status'], headers: head, stream };
    },
  });
  return client;
}

export async function rawSocket(module, options) {
  const socket = module.connect(options);
  afterTest(() => socket.destroy());
  await once(socket, module === tls ? 'secureConnect' : 'connect');
  let received = '';
  socket.setEncoding('utf8').on('data', (chunk) => (received += chunk));
  const all = once(socket, 'close').then(() => received);
  all.catch(() => {});
  return Object.assign(socket, {
    /** All that was received, once the socket has closed. Rejects if it was reset. */
    all,
    async receive(wanted: string) {
      while (!received.includes(wanted)) await once(socket, 'data');
    },
  });
}

export const requestFor = (path: string) => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`;

/** Sends SIGTERM while the connections that `connect` opens still wait in the kernel's queue. */
export async function terminateWithQueue(app, port: number, connect) {
  const unblock = await app.block();
  const result = await connect();
  // Connections are made in order, so the others are there when this one is.
  (await rawSocket(net, { host, port })).end();
  app.kill();
  unblock();
  return result;
}

/** Resolves once a connection to the port is refused. */
export async function untilRefused(port: number, address = host) {
  for (let attempt = 0; attempt < 2000; attempt++) {
    const socket = net.connect(port, address);
    const error = await once(socket, 'connect').then(
      () => undefined,
      (refusal) => refusal,
    );
    socket.destroy();
    if (error?.code === 'ECONNREFUSED') return;
    await setTimeout(5);
  }
  throw new Error(`Port ${port} still accepts connections.`);
}
