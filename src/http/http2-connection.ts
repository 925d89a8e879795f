import type { Http2ServerResponse, ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { nextTurn, settlesWithin, systemClock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import { Connection } from './connection.js';
import { beforeHeaders, endEventStream, isEventStream, type Response } from './responses.js';

const NO_ERROR = 0;
const ANY_STREAM = 2 ** 31 - 1;
const ROUND_TRIP_MS = 1000;

/**
 * An HTTP/2 session.
 *
 * A busy session closes in the two steps of RFC 9113, section 6.8: first a GOAWAY that refuses no stream, and
 * a round trip later the final GOAWAY. After any GOAWAY, Node reads from the socket only while a stream is
 * open. So the session's next request is held back for that round trip, which keeps a stream open. A session
 * that gets no further request simply closes.
 */
export class Http2Connection extends Connection {
  readonly #session: ServerHttp2Session;
  readonly #open = new Set<Http2ServerResponse>();
  #hasSaidGoAway = false;
  #cancelClose = ignore;

  constructor(socket: Socket, session: ServerHttp2Session, onOrphan: (response: Response) => void) {
    super(socket, onOrphan);
    this.#session = session;
  }

  /** Records a request, and returns whether it may run now. If not, `run` is called later. */
  admit(response: Http2ServerResponse, run: () => void): boolean {
    this.noteRequest();
    this.#open.add(response);
    const { stream } = response;
    stream.once('close', () => {
      this.#open.delete(response);
      if (stream.aborted) this.onOrphan(response);
      if (this.isAnnounced) this.restartGrace();
    });
    if (!this.isAnnounced) return true;
    this.#watch(response);
    if (this.#hasSaidGoAway || this.#session.closed) return true;
    void this.#goAway().then(run);
    return false;
  }

  pending(): Response[] {
    return [...this.#open].filter(
      (response) => !(response.writableEnded && isEventStream(response)),
    );
  }

  override announce(idleGrace: number): void {
    super.announce(idleGrace);
    for (const response of this.#open) this.#watch(response);
    this.#cancelClose = systemClock.after(idleGrace, () => this.#session.close());
  }

  override endEventStreams(): void {
    super.endEventStreams();
    for (const response of this.#open) this.#endEventStream(response);
  }

  override release(): void {
    super.release();
    this.#cancelClose();
  }

  protected override close(): void {
    if (this.#session.closed || this.#session.destroyed) return super.close();
    this.#session.close();
    this.restartGrace();
  }

  async #goAway(): Promise<void> {
    const session = this.#session;
    this.#hasSaidGoAway = true;
    this.#cancelClose();
    session.goaway(NO_ERROR, ANY_STREAM);
    // Node sends a ping ahead of other frames. Wait for a turn, so that the GOAWAY goes out before the ping.
    await nextTurn();
    await settlesWithin(new Promise((resolve) => session.ping(resolve)), ROUND_TRIP_MS);
    await nextTurn();
    session.close();
  }

  #watch(response: Http2ServerResponse): void {
    beforeHeaders(response, () => void nextTurn().then(() => this.#endEventStream(response)));
  }

  #endEventStream(response: Http2ServerResponse): void {
    if (!this.endsEventStreams || response.writableEnded || !isEventStream(response)) return;
    endEventStream(response);
    this.restartGrace();
  }
}
