import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { ClientHttp2Stream, OutgoingHttpHeaders } from 'node:http2';
import type { Entry } from './entry.js';
import type { Call } from './in-flight.js';
import { isExempt } from './origin.js';
import { UndeclaredCalls, UndeclaredEntry, type UndeclaredKind } from './undeclared-entry.js';

/** Methods that only read. Any other may write something, so its answer is awaited. */
const READS = ['GET', 'HEAD', 'OPTIONS', 'CONNECT'];

interface Progress {
  readonly isRead: boolean;
  /** gRPC sends all as a POST. An answer that takes time to arrive is a stream, such as a subscription. */
  readonly isGrpc: boolean;
  hasAnswer: boolean;
  /** The body of the answer, unless `fetch()` has it. */
  body?: WeakRef<{ readonly complete?: boolean; readonly readableFlowing: boolean | null }>;
}

/** What undici, which is behind `fetch()`, tells of a request. */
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
  readonly #progress: Progress;

  constructor(name: string, progress: Progress) {
    super(name);
    this.#progress = progress;
  }

  get hasAnswer(): boolean {
    return this.#progress.hasAnswer;
  }

  override get kind(): UndeclaredKind {
    const { isRead, isGrpc, hasAnswer, body } = this.#progress;
    if (isRead) return 'read';
    if (!hasAnswer) return 'unanswered';
    // A large answer that nobody reads stops arriving, and nothing waits for its end.
    return isGrpc || body?.deref()?.readableFlowing === null ? 'read' : 'call';
  }

  override get isRunning(): boolean {
    // A response that has arrived does not close its request until somebody reads it.
    if (this.#progress.body?.deref()?.complete) this.end();
    return super.isRunning;
  }
}

/** Counts the requests of `fetch()` and of Node's HTTP clients, through their diagnostics channels. */
export class Outbound extends UndeclaredCalls {
  readonly #calls = new WeakMap<object, Call<Progress>>();

  readonly #channels = {
    'undici:request:create': ({ request }: { request: UndiciRequest }) => {
      const host = String(request.origin).replace(/^.*\/\/|\/$/g, '');
      if (!request.upgrade) this.#begin(request, request.method, host);
    },
    'undici:request:headers': ({ request }: { request: object }) => this.#answered(request),
    'undici:request:trailers': ({ request }: { request: object }) => this.#end(request),
    'undici:request:error': ({ request }: { request: object }) => this.#end(request),
    // The first exists from Node 22.12 on. The second comes once the request has been written.
    'http.client.request.created': (message: { request: ClientRequest }) =>
      this.#sent(message.request),
    'http.client.request.start': (message: { request: ClientRequest }) =>
      this.#sent(message.request),
    'http.client.response.finish': (message: { request: object; response: IncomingMessage }) =>
      this.#answered(message.request, message.response),
    // Node 20 has none of these. `finish` tells of the answer's headers.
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

  /** The path is left out of the name, as it may hold a secret. */
  #begin(request: object, method: string, host: string, isGrpc = false): void {
    if (isExempt()) return;
    const progress = { isRead: READS.includes(method), isGrpc, hasAnswer: false };
    this.#calls.set(request, this.enter(`${method} ${host}`, progress));
  }

  #answered(request: object, body?: IncomingMessage | ClientHttp2Stream): void {
    const progress = this.#calls.get(request)?.subject;
    if (!progress) return;
    progress.hasAnswer = true;
    progress.body = body && new WeakRef(body);
  }

  #end(request: object): void {
    const call = this.#calls.get(request);
    if (call) this.leave(call);
  }
}
