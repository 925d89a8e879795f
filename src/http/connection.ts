import type { Socket } from 'node:net';
import { repeat, systemClock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import type { Response } from './responses.js';

/** How many times a client that trickles bytes, but sends no whole request, may restart its idle grace. */
const MAX_RENEWALS = 3;
/** The interval at which a busy connection is checked for activity, so that no request has to read the clock. */
const SAMPLE_MS = 250;

/**
 * One accepted socket. A subclass knows the protocol, and this class decides when to close the socket: during
 * the drain, once no response is pending and the socket has been quiet for the idle grace.
 *
 * A shutdown calls `announce()`, `drain()` and `endEventStreams()`, in that order.
 */
export abstract class Connection {
  /** Once this is set, a response is ended as soon as it turns out to be an event stream. */
  protected endsEventStreams = false;
  /** Set once the listener has closed. */
  #isDraining = false;
  /** How long the socket must be quiet before it is closed. Set once the shutdown has been announced. */
  #idleGrace?: number;
  #quietSince = systemClock.now();
  /** The socket's `bytesRead` at the time `#quietSince`. */
  #bytesRead = 0;
  #renewals = 0;
  #cancelTimer = ignore;
  /** Stops the periodic `#sample`. It is set from a request until a sample finds the connection quiet again. */
  #stopSampling?: () => void;

  /** @param onOrphan Is called with each response whose client leaves before the response has ended. */
  constructor(
    readonly socket: Socket,
    protected readonly onOrphan: (response: Response) => void,
  ) {}

  protected get isAnnounced(): boolean {
    return this.#idleGrace !== undefined;
  }

  /** The responses that would be cut if the socket closed now. */
  abstract pending(): Response[];

  /** Asks the client to use another connection for its next request, and keeps serving it. */
  announce(idleGrace: number): void {
    this.#idleGrace = idleGrace;
    // A connection that is known to be quiet keeps the quiet time that it has had so far.
    if (this.#stopSampling || this.#hasNewBytes) this.#markActive();
  }

  /** Closes the socket as soon as nothing is pending, and nothing has been read for the idle grace. */
  drain(): void {
    this.#isDraining = true;
    this.#closeWhenQuiet();
  }

  /** Ends the connection's event streams, including those that begin later. */
  endEventStreams(): void {
    this.endsEventStreams = true;
  }

  /** Stops watching the socket, because it has closed, or because TLS, HTTP/2 or an upgrade has taken it over. */
  release(): void {
    this.#stopSampling?.();
    this.#cancelTimer();
    this.#isDraining = this.endsEventStreams = false;
  }

  /**
   * A subclass calls this for each request. It starts the sampling that finds out when the connection becomes
   * quiet again, so that quiet time before the shutdown counts towards the idle grace.
   */
  protected noteRequest(): void {
    this.#stopSampling ??= repeat(SAMPLE_MS, this.#sample);
  }

  /** Moves `#quietSince` forward, until the connection is found quiet or the shutdown is announced. */
  readonly #sample = (): void => {
    const isQuiet = !this.#hasNewBytes && this.pending().length === 0;
    if (!this.isAnnounced) this.#markActive();
    if (!isQuiet && !this.isAnnounced) return;
    this.#stopSampling!();
    this.#stopSampling = undefined;
  };

  get #hasNewBytes(): boolean {
    return this.socket.bytesRead !== this.#bytesRead;
  }

  /** The quiet time starts now. */
  #markActive(): void {
    this.#quietSince = systemClock.now();
    this.#bytesRead = this.socket.bytesRead;
  }

  /** Restarts the idle grace. A subclass calls this whenever something that was pending may have ended. */
  protected readonly restartGrace = (): void => {
    this.#markActive();
    this.#closeWhenQuiet();
  };

  #closeWhenQuiet(): void {
    this.#cancelTimer();
    if (!this.#isDraining) return;
    const wait = this.#quietSince + this.#idleGrace! - systemClock.now();
    this.#cancelTimer = systemClock.after(wait, () => {
      // After a busy stretch, timers run before I/O. So decide only once Node has polled the sockets again.
      this.#cancelTimer = systemClock.after(0, () => this.#closeIfQuiet());
    });
  }

  protected close(): void {
    this.socket.destroy();
  }

  #closeIfQuiet(): void {
    if (this.pending().length > 0) return;
    if (!this.#hasNewBytes || this.#renewals++ >= MAX_RENEWALS) this.close();
    else this.restartGrace();
  }
}
