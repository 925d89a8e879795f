// Tells from the progress of an outbound request how long a shutdown waits for it. outbound.ts notes that
// progress.
import type { ClientHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { Entry, type WorkKind } from '../tracking/entry.js';
import { backgroundClock, sleep } from '../util/clock.js';

/**
 * `fetch()` does not tell whether anybody reads a response. A response that has waited this long for its
 * reader is assumed to have none, since a reader that is merely slow still takes a chunk now and then.
 */
const UNREAD_MS = 2000;

/** The body of an answer: an `IncomingMessage`, or an HTTP/2 stream. */
export type Body = Pick<ClientHttp2Stream, 'readableFlowing' | 'readableDidRead'> & {
  readonly complete?: boolean;
  readonly writableEnded?: boolean;
};

/** What is known so far about one outbound request. */
export interface Progress {
  /** Whether the request's method only reads. */
  readonly isRead: boolean;
  /** gRPC sends every call as a POST, also a subscription. */
  readonly isGrpc: boolean;
  hasHeaders: boolean;
  /** It is not available for a `fetch()`. */
  body?: WeakRef<Body>;
  /**
   * For a `fetch()`: a number that stays the same for as long as undici holds the answer back until its reader
   * takes more. While the answer is not held back, it is NaN.
   */
  heldBackAt?: () => number;
}

/** An HTTP request that this process has sent. */
export class OutboundRequest extends Entry {
  #isFetchUnread = false;

  constructor(
    name: string,
    private readonly progress: Progress,
  ) {
    super(name, { isUndeclared: true });
    if (!progress.isRead) void this.#watchReader();
  }

  /**
   * A gRPC server may send its headers long before its message. Until a message has come, a call that has been
   * sent whole may be a unary one or a quiet subscription.
   */
  override get mayBeSubscription(): boolean {
    const body = this.progress.isGrpc ? this.progress.body?.deref() : undefined;
    return body?.writableEnded === true && !body.readableDidRead;
  }

  get hasAnswer(): boolean {
    return this.progress.hasHeaders && !this.mayBeSubscription;
  }

  override get kind(): WorkKind {
    const { isRead, isGrpc, body } = this.progress;
    if (isRead) return 'read';
    if (!this.hasAnswer) return 'unanswered';
    // A large answer stops arriving if nobody reads it, so its end must not be awaited. A gRPC answer that
    // stays open after its first message is a stream.
    const isUnread = body ? body.deref()?.readableFlowing === null : this.#isFetchUnread;
    return isGrpc || isUnread ? 'read' : 'call';
  }

  override get isRunning(): boolean {
    // Node does not close a request until its response is read, even if the whole response has arrived.
    if (this.progress.body?.deref()?.complete) this.end();
    return super.isRunning;
  }

  /** Checks every `UNREAD_MS` whether the answer to a `fetch()` is still held back at the same place. */
  async #watchReader(): Promise<void> {
    for (let before = NaN; this.isRunning; await sleep(UNREAD_MS, backgroundClock)) {
      const position = this.progress.heldBackAt?.() ?? NaN;
      this.#isFetchUnread = position === before;
      before = position;
    }
  }
}

/**
 * `heldBackAt` over HTTP/1: the byte at which undici has paused its parser. undici 6 to 8 keep the parser on
 * the socket, under a symbol.
 */
export const heldBackOnSocket = (socket: Socket) => (): number => {
  const key = Object.getOwnPropertySymbols(socket).find((one) => one.description === 'parser');
  const isPaused = key && Reflect.get(socket, key)?.paused;
  return isPaused ? socket.bytesRead - socket.readableLength : NaN;
};

/** `heldBackAt` over HTTP/2, where undici pauses the stream: how often it has resumed the stream before. */
export function heldBackOnStream(stream: ClientHttp2Stream): () => number {
  let resumed = 0;
  stream.on('resume', () => resumed++);
  return () => (stream.isPaused() ? resumed : NaN);
}
