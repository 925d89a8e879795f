import { constants, type Http2ServerResponse, type ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';
import { Connection } from './connection.js';
import { beforeHeaders, endEventStream, isEventStream } from './event-stream.js';
import { nameOf } from './route-name.js';

const ANY_STREAM = 2 ** 31 - 1;

/**
 * Closes a session in the two steps of RFC 9113, section 6.8: a GOAWAY that refuses no stream, and
 * a round trip later the final one. So a request that was already on its way is still served.
 */
export class Http2Connection extends Connection {
  readonly #session: ServerHttp2Session;
  readonly #open = new Set<Http2ServerResponse>();
  #wasUsed = false;
  #isAnnounced = false;
  #hasSaidGoAway = false;

  constructor(socket: Socket, session: ServerHttp2Session) {
    super(socket);
    this.#session = session;
  }

  admit(response: Http2ServerResponse): boolean {
    this.#wasUsed = true;
    this.#open.add(response);
    response.stream.once('close', () => {
      this.#open.delete(response);
      if (this.#isAnnounced) this.settle();
    });
    if (this.#isAnnounced) this.#watch(response);
    return true;
  }

  pending(): string[] {
    return [...this.#open]
      .filter((response) => !(response.writableEnded && isEventStream(response)))
      .map((response) => nameOf(response.req));
  }

  override announce(): void {
    super.announce();
    this.#isAnnounced = true;
    for (const response of this.#open) this.#watch(response);
    // A client that has only just connected would fail the request that it connected for.
    if (this.#wasUsed) this.#goAway();
  }

  override drain(idleGrace: number): void {
    super.drain(idleGrace);
    for (const response of this.#open) this.#endEventStream(response);
  }

  protected override close(): void {
    if (this.#session.closed) return super.close();
    this.#session.close();
    this.settle();
  }

  #watch(response: Http2ServerResponse): void {
    this.#goAway();
    beforeHeaders(response, () => setImmediate(() => this.#endEventStream(response)));
  }

  #goAway(): void {
    const session = this.#session;
    if (this.#hasSaidGoAway || session.closed || session.destroyed) return;
    this.#hasSaidGoAway = true;
    session.goaway(constants.NGHTTP2_NO_ERROR, ANY_STREAM);
    // Node sends a ping ahead of other frames, so the GOAWAY needs a turn's start.
    setImmediate(
      () => session.destroyed || session.ping(() => setImmediate(() => session.close())),
    );
  }

  #endEventStream(response: Http2ServerResponse): void {
    if (this.idleGrace === undefined || response.writableEnded || !isEventStream(response)) return;
    endEventStream(response);
    this.settle();
  }
}
