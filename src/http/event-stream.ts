import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import { patch } from '../util/patch.js';

export type Request = IncomingMessage | Http2ServerRequest;
export type Response = ServerResponse | Http2ServerResponse;

/**
 * Whether this is a subscription that its client reopens elsewhere when it ends. A stream that
 * answers a POST is a reply, which is waited for like any other.
 */
export function isEventStream(response: Response): boolean {
  if (!response.headersSent || response.req.method !== 'GET') return false;
  // Node keeps headers that are passed straight to HTTP/1's `writeHead()` only as text.
  const { _header: head } = response as { _header?: string };
  const headers = `${head}\ncontent-type: ${response.getHeader('content-type')}`;
  return /^content-type: *text\/event-stream/im.test(headers);
}

export function endEventStream(response: Response): void {
  response.end();
  // Its source writes on until it sees the connection close, which would now be an error.
  patch(response as ServerResponse, 'write', () => true);
}

/** Calls `before` with the arguments of `writeHead()`, which every response goes through. */
export function beforeHeaders(response: Response, before: (args: unknown[]) => void): void {
  patch(response as { writeHead(...args: unknown[]): unknown }, 'writeHead', (proceed, args) => {
    before(args);
    return proceed(...args);
  });
}
