// The HTTP client of `check` and the drill, for the load and for readiness probes.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { urlToHttpOptions } from 'node:url';
import { parseJson } from '../util/text.js';

/** `answered` is any status below 500. `reset` is any failure after the connection was made. */
export type ReplyOutcome = 'answered' | 'refused' | 'reset' | '5xx';

export interface Reply {
  readonly outcome: ReplyOutcome;
  readonly status?: number;
  readonly body?: string;
}

const PROBE_TIMEOUT_MS = 1000;

const clientFor = (url: URL): typeof http | typeof https =>
  url.protocol === 'https:' ? https : http;

export function keepAliveAgent(url: URL): http.Agent {
  return new (clientFor(url).Agent)({ keepAlive: true });
}

/**
 * Sends one request, and never rejects: a failure is an outcome. Certificates are not checked, since the peer
 * is the user's own process, on loopback.
 */
export async function send(
  url: URL,
  options: http.RequestOptions,
  body?: string,
  onWritten?: () => void,
): Promise<Reply> {
  try {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) =>
      clientFor(url)
        .request(url, { ...options, rejectUnauthorized: false }, resolve)
        .on('error', reject)
        .end(body, onWritten),
    );
    const status = response.statusCode!;
    return { outcome: status >= 500 ? '5xx' : 'answered', status, body: await text(response) };
  } catch (error) {
    return {
      outcome: (error as NodeJS.ErrnoException).code === 'ECONNREFUSED' ? 'refused' : 'reset',
    };
  }
}

/** One readiness probe, as the kubelet makes it: on a connection of its own, and under a name that is no traffic. */
export function probe(url: URL, given?: http.OutgoingHttpHeaders): Promise<Reply> {
  const headers = { 'User-Agent': 'kube-probe/nestjs-predestroy', ...given };
  return send(url, { agent: false, headers, signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
}

export function isReady({ status }: Reply): boolean {
  return status !== undefined && status < 400;
}

/**
 * Whether the body is the result of a failed GraphQL operation, or of a batch that has one. Such a response
 * has the status 200.
 */
export function hasGraphqlErrors(body = ''): boolean {
  return [parseJson(body)].flat().some((result) => Object(result).errors?.length > 0);
}

export async function acceptsConnections(url: URL): Promise<boolean> {
  const port = Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
  const socket = connect({ port, host: urlToHttpOptions(url).hostname! });
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
