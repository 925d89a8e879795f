import type { ServerResponse } from 'node:http';
import { nextTurn } from '../util/clock.js';
import { patch } from '../util/patch.js';
import { Connection } from './connection.js';
import { beforeHeaders, endEventStream, isEventStream, type Response } from './event-stream.js';

export class Http1Connection extends Connection {
  /** Responses go out in order, so the last one tells whether any is unfinished. */
  #last?: ServerResponse;
  /** Pipelined responses that wait for their turn on the socket. */
  #queued?: Set<ServerResponse>;
  #hasSaidClose = false;

  /** Whether the request may run. One that is pipelined behind a close would get no answer. */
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
    // Node closes in full after a `Connection: close`, which resets a client that is still sending.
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

  #watch(response: ServerResponse): void {
    response.once('finish', this.settle);
    response.req.once('end', this.settle);
    if (response.headersSent) return;
    beforeHeaders(response, (args) => {
      if (response !== this.#last) return;
      this.#hasSaidClose = true;
      response.setHeader('Connection', 'close');
      args.push(...args.splice(1).map(withoutConnectionHeader));
      void nextTurn().then(() => this.#endEventStream());
    });
  }

  #endEventStream(): void {
    const last = this.#last;
    if (!this.endsEventStreams || !last || last.writableEnded || !isEventStream(last)) return;
    // Nest unsubscribes when the socket closes, so it must not be kept alive.
    this.#hasSaidClose = true;
    last.once('finish', () => this.socket.end());
    endEventStream(last);
    this.settle();
  }
}

function withoutConnectionHeader(headers: unknown): unknown {
  if (typeof headers !== 'object' || headers === null || Array.isArray(headers)) return headers;
  return Object.fromEntries(Object.entries(headers).filter(([key]) => !/^connection$/i.test(key)));
}
