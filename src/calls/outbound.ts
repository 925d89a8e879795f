// Counts the HTTP requests that this process sends, so that a shutdown can wait for those that write.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { ClientHttp2Stream, OutgoingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { Entry } from '../tracking/entry.js';
import type { Call } from '../tracking/in-flight.js';
import { isInUncountedOrigin } from '../tracking/origin.js';
import { backgroundClock, sleep } from '../util/clock.js';
import { UndeclaredCalls, UndeclaredEntry, type UndeclaredKind } from './undeclared-entry.js';

/** The HTTP methods that only read. Any other method may write something, so its answer is awaited. */
const READ_METHODS = ['GET', 'HEAD', 'OPTIONS', 'CONNECT'];

/**
 * `fetch()` does not tell whether anybody reads a response. A response that has waited this long for its
 * reader is assumed to have none, since a reader that is merely slow still takes a chunk now and then.
 */
const UNREAD_MS = 2000;

/** What is known so far about one outbound request. */
interface Progress {
  /** Whether the request's method is one of `READ_METHODS`. */
  readonly isRead: boolean;
  /**
   * gRPC sends every call as a POST. A gRPC answer that takes time to arrive is a stream, such as a
   * subscription.
   */
  readonly isGrpc: boolean;
  hasAnswer: boolean;
  /** The body of the answer. It is not available for a `fetch()`. */
  body?: WeakRef<{ readonly complete?: boolean; readonly readableFlowing: boolean | null }>;
  /** The connection of a `fetch()`. */
  socket?: Socket;
}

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

/** An HTTP request that this process has sent. */
class OutboundRequest extends UndeclaredEntry {
  #isFetchUnread = false;

  constructor(
    name: string,
    readonly progress: Progress,
  ) {
    super(name);
    if (!progress.isRead) void this.#watchReader();
  }

  override get kind(): UndeclaredKind {
    const { isRead, isGrpc, hasAnswer, body } = this.progress;
    if (isRead) return 'read';
    if (!hasAnswer) return 'unanswered';
    // A large answer stops arriving if nobody reads it, so its end must not be awaited.
    const isUnread = body ? body.deref()?.readableFlowing === null : this.#isFetchUnread;
    return isGrpc || isUnread ? 'read' : 'call';
  }

  override get isRunning(): boolean {
    // Node does not close a request until its response is read, even if the whole response has arrived.
    if (this.progress.body?.deref()?.complete) this.end();
    return super.isRunning;
  }

  /** Checks every `UNREAD_MS` whether the answer to a `fetch()` is still held back at the same byte. */
  async #watchReader(): Promise<void> {
    for (let before = NaN; this.isRunning; await sleep(UNREAD_MS, backgroundClock)) {
      const position = this.progress.socket ? heldBackAt(this.progress.socket) : NaN;
      this.#isFetchUnread = position === before;
      before = position;
    }
  }
}

/**
 * The byte position at which undici has paused its parser until the body's reader takes more, or NaN if the
 * parser is not paused. undici 6 to 8 keep the parser on the socket, under a symbol.
 */
function heldBackAt(socket: Socket): number {
  const key = Object.getOwnPropertySymbols(socket).find((one) => one.description === 'parser');
  const isPaused = key && Reflect.get(socket, key)?.paused;
  return isPaused ? socket.bytesRead - socket.readableLength : NaN;
}

/** Counts the requests of `fetch()` and of Node's HTTP clients, through their diagnostics channels. */
export class Outbound extends UndeclaredCalls {
  readonly #calls = new WeakMap<object, Call<Progress>>();

  readonly #channels = {
    'undici:request:create': ({ request }: { request: UndiciRequest }) => {
      const host = String(request.origin).replace(/^.*\/\/|\/$/g, '');
      if (!request.upgrade) this.#begin(request, request.method, host);
    },
    'undici:client:sendHeaders': ({ request, socket }: { request: object; socket: Socket }) =>
      this.#note(request, { socket }),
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
      const host = String(headers[':authority'] ?? headers.host);
      const isGrpc = String(headers['content-type']).startsWith('application/grpc');
      this.#begin(stream, String(headers[':method']), host, isGrpc);
    },
    'http2.client.stream.finish': ({ stream }: Http2Message) => this.#answered(stream, stream),
    'http2.client.stream.close': ({ stream }: Http2Message) => this.#end(stream),
  };

  /** Whether any request has no answer yet. */
  get awaitsAnswer(): boolean {
    return (this.running() as OutboundRequest[]).some(({ progress }) => !progress.hasAnswer);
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
    if (isInUncountedOrigin()) return;
    const progress = { isRead: READ_METHODS.includes(method), isGrpc, hasAnswer: false };
    this.#calls.set(request, this.enter(`${method} ${host}`, progress));
  }

  #answered(request: object, body?: IncomingMessage | ClientHttp2Stream): void {
    this.#note(request, { hasAnswer: true, body: body && new WeakRef(body) });
  }

  #note(request: object, progress: Partial<Progress>): void {
    Object.assign(this.#calls.get(request)?.subject ?? {}, progress);
  }

  #end(request: object): void {
    const call = this.#calls.get(request);
    if (call) this.leave(call);
  }
}
