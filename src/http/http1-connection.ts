import type { ServerResponse } from 'node:http';
import { nextTurn } from '../util/clock.js';
import { patch } from '../util/patch.js';
import { isObject } from '../util/shape.js';
import { Connection } from './connection.js';
import { beforeHeaders, endEventStream, isEventStream, type Response } from './responses.js';

/** An HTTP/1 connection. Once the shutdown is announced, its last response says `Connection: close`. */
export class Http1Connection extends Connection {
  /** The latest response. Responses go out in order, so this one tells whether any is unfinished. */
  #last?: ServerResponse;
  /** Pipelined responses that wait for their turn on the socket. */
  #queued?: Set<ServerResponse>;
  #hasSaidClose = false;

  /**
   * Records a request, and returns whether it may run. A request that is pipelined behind a response which
   * closes the connection would get no answer, and so is discarded.
   */
  admit(response: ServerResponse): boolean {
    if (this.#hasSaidClose) {
      response.req.resume();
      return false;
    }
    this.noteRequest();
    this.#last = response;
    if (!response.socket) this.#enqueue(response);
    if (this.isAnnounced) this.#watch(response);
    return true;
  }

  pending(): Response[] {
    const last = this.#last;
    if (!last || (last.writableFinished && last.req.complete)) return [];
    return last.writableEnded && isEventStream(last) ? [] : [last];
  }

  override announce(idleGrace: number): void {
    super.announce(idleGrace);
    // After a `Connection: close`, Node closes both directions, which resets a client that is still sending.
    // Close only our direction.
    patch(this.socket, 'destroySoon', () => void this.socket.end());
    if (this.#last) this.#watch(this.#last);
  }

  override endEventStreams(): void {
    super.endEventStreams();
    this.#endEventStream();
  }

  override release(): void {
    super.release();
    if (!this.socket.destroyed) return;
    for (const response of [...(this.#queued ?? []), this.#last]) {
      if (response?.writableEnded === false) this.onOrphan(response);
    }
  }

  #enqueue(response: ServerResponse): void {
    const queued = (this.#queued ??= new Set()).add(response);
    response.once('socket', () => queued.delete(response));
  }

  /**
   * Follows a response to its end, and makes it say `Connection: close` unless another is pipelined behind
   * it.
   */
  #watch(response: ServerResponse): void {
    response.once('finish', this.restartGrace);
    response.req.once('end', this.restartGrace);
    if (response.headersSent) return;
    beforeHeaders(response, (args) => {
      if (response !== this.#last) return;
      this.#hasSaidClose = true;
      args.push(...args.splice(1).map(withConnectionClose));
      // After `setHeader()`, Node would no longer take a list of headers as it is.
      if (!args.some(Array.isArray)) response.setHeader('Connection', 'close');
      void nextTurn().then(() => this.#endEventStream());
    });
  }

  #endEventStream(): void {
    const last = this.#last;
    if (!this.endsEventStreams || !last || last.writableEnded || !isEventStream(last)) return;
    // Nest unsubscribes from the stream's Observable when the socket closes, so the socket must not be kept
    // alive.
    this.#hasSaidClose = true;
    last.once('finish', () => this.socket.end());
    endEventStream(last);
    this.restartGrace();
  }
}

/** `writeHead()` takes its headers as an object, as a list of pairs, or as one list of names and values in turn. */
function withConnectionClose(headers: unknown): unknown {
  if (!isObject(headers)) return headers;
  const isOther = ([name]: unknown[]): boolean => !/^connection$/i.test(String(name));
  if (!Array.isArray(headers)) return Object.fromEntries(Object.entries(headers).filter(isOther));
  const isFlat = !Array.isArray(headers[0]);
  const pairs = isFlat
    ? headers.flatMap((_, at) => (at % 2 ? [] : [headers.slice(at, at + 2)]))
    : headers;
  return [['Connection', 'close'], ...pairs.filter(isOther)].flat(isFlat ? 1 : 0);
}
