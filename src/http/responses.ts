// Recognises and ends server-sent event streams. It also has the request and response types of this folder.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import { patch } from '../util/patch.js';

export type Request = IncomingMessage | Http2ServerRequest;
export type Response = ServerResponse | Http2ServerResponse;

/**
 * Whether the response is a server-sent event stream that its client will reopen elsewhere when it ends. An
 * event stream that answers a POST does not count: it is a reply, and is awaited like any other.
 */
export function isEventStream(response: Response): boolean {
  if (!response.headersSent || response.req.method !== 'GET') return false;
  // Headers that are passed straight to HTTP/1's `writeHead()` are kept only as text, in `_header`.
  const { _header: head } = response as { _header?: string };
  const headers = `${head}\ncontent-type: ${response.getHeader('content-type')}`;
  return /^content-type: *text\/event-stream/im.test(headers);
}

export function endEventStream(response: Response): void {
  response.end();
  // The stream's producer keeps writing until it sees the connection close, and a write after `end()` is an
  // error.
  patch(response as ServerResponse, 'write', () => true);
}

/** Calls `before` with the arguments of `writeHead()`, which every response goes through. */
export function beforeHeaders(response: Response, before: (args: unknown[]) => void): void {
  patch(response as { writeHead(...args: unknown[]): unknown }, 'writeHead', (proceed, args) => {
    before(args);
    return proceed(...args);
  });
}
