// Counts the HTTP requests that this process sends, so that a shutdown can wait for those that write.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { ClientHttp2Stream, OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { Entry } from '../tracking/entry.js';
import type { Call } from '../tracking/in-flight.js';
import { heldBackOnSocket, heldBackOnStream, OutboundRequest } from './outbound-request.js';
import type { Body, Progress } from './outbound-request.js';
import { UndeclaredCalls } from './undeclared-calls.js';

/** The HTTP methods that only read. Any other method may write something, so its answer is awaited. */
const READ_METHODS = ['GET', 'HEAD', 'OPTIONS'];

/** A request as undici, the client behind `fetch()`, publishes it on its diagnostics channels. */
interface UndiciRequest {
  readonly method: string;
  readonly origin: string | URL;
  readonly upgrade?: unknown;
}

interface Http2Message {
  readonly stream: ClientHttp2Stream;
  readonly headers: OutgoingHttpHeaders;
}

/** An HTTP/2 session shows only a Proxy of its socket, so a connection is known by the socket's handle. */
const connectionOf = (socket: object): object => Reflect.get(socket, '_handle') ?? socket;

/** Counts the requests of `fetch()` and of Node's HTTP clients, through their diagnostics channels. */
export class Outbound extends UndeclaredCalls {
  readonly #calls = new WeakMap<object, Call<Progress>>();
  /** For each connection of undici, the request that it has sent last. */
  readonly #lastSent = new WeakMap<object, WeakRef<object>>();

  readonly #channels = {
    'undici:request:create': ({ request }: { request: UndiciRequest }) => {
      const host = String(request.origin).replace(/^.*\/\/|\/$/g, '');
      if (!request.upgrade) this.#begin(request, request.method, host);
    },
    'undici:client:sendHeaders': ({ request, socket }: { request: object; socket: Socket }) => {
      this.#lastSent.set(connectionOf(socket), new WeakRef(request));
      this.#note(request, { heldBackAt: heldBackOnSocket(socket) });
    },
    'undici:request:headers': ({ request }: { request: object }) => this.#answered(request),
    'undici:request:trailers': ({ request }: { request: object }) => this.#end(request),
    'undici:request:error': ({ request }: { request: object }) => this.#end(request),
    // `created` exists from Node 22.12 on. `start` is published once the request has been written.
    'http.client.request.created': (message: { request: ClientRequest }) =>
      this.#sent(message.request),
    'http.client.request.start': (message: { request: ClientRequest }) =>
      this.#sent(message.request),
    'http.client.response.finish': (message: { request: object; response: IncomingMessage }) =>
      this.#answered(message.request, message.response),
    // Node 20 has none of the HTTP/2 channels. `finish` is published when the answer's headers have arrived.
    'http2.client.stream.created': ({ stream, headers }: Http2Message) => {
      if (stream.destroyed) return;
      // undici opens the stream of an HTTP/2 request just after `sendHeaders`. That request is counted already.
      const request = this.#lastSent.get(connectionOf(stream.session!.socket))?.deref();
      if (request) return this.#note(request, { heldBackAt: heldBackOnStream(stream) });
      const host = String(headers[':authority'] ?? headers.host);
      const isGrpc = String(headers['content-type']).startsWith('application/grpc');
      this.#begin(stream, String(headers[':method']), host, isGrpc);
    },
    'http2.client.stream.finish': ({ stream }: Http2Message) => this.#answered(stream, stream),
    'http2.client.stream.close': ({ stream }: Http2Message) => this.#end(stream),
  };

  /** Whether any request has no answer yet. */
  get awaitsAnswer(): boolean {
    return (this.running() as OutboundRequest[]).some(({ hasAnswer }) => !hasAnswer);
  }

  listen(isOn: boolean): void {
    for (const [name, listener] of Object.entries(this.#channels)) {
      unsubscribe(name, listener as () => void);
      if (isOn) subscribe(name, listener as () => void);
    }
  }

  protected override entryFor({ name, subject }: Call): Entry | undefined {
    return this.isIgnored(name) ? undefined : new OutboundRequest(name, subject as Progress);
  }

  #sent(request: ClientRequest): void {
    if (request.destroyed || this.#calls.has(request)) return;
    this.#begin(request, request.method, String(request.getHeader('host') ?? request.host));
    request.once('close', () => this.#end(request));
  }

  /** Begins to count a request. The path is left out of its name, because a path may hold a secret. */
  #begin(request: object, method: string, host: string, isGrpc = false): void {
    // A tunnel through a proxy stays open like any connection, and the requests inside it are counted.
    if (method === 'CONNECT') return;
    const progress = { isRead: READ_METHODS.includes(method), isGrpc, hasHeaders: false };
    this.#calls.set(request, this.enter(`${method} ${host}`, progress));
  }

  #answered(request: object, body?: Body): void {
    this.#note(request, { hasHeaders: true, body: body && new WeakRef(body) });
  }

  #note(request: object, progress: Partial<Progress>): void {
    Object.assign(this.#calls.get(request)?.subject ?? {}, progress);
  }

  #end(request: object): void {
    const call = this.#calls.get(request);
    if (call) this.leave(call);
  }
}
