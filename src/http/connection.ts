import type { Socket } from 'node:net';
import { repeat, systemClock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import type { Response } from './event-stream.js';

/** How often a client that trickles bytes, but sends no request, may renew its grace. */
const MAX_RENEWALS = 3;
/** How often a connection that is in use is looked at, so that no request has to read the clock. */
const LOOK_MS = 250;

/** One accepted socket. A subclass knows its protocol; this class knows when to let go of it. */
export abstract class Connection {
  /** Set once an event stream is to end as soon as it is seen to be one. */
  protected endsEventStreams = false;
  /** Set once the listener has closed. */
  #isDraining = false;
  /** Set once the shutdown has been announced. */
  #idleGrace?: number;
  #quietSince = systemClock.now();
  #bytesRead = 0;
  #renewals = 0;
  #cancelTimer = ignore;
  /** Set from a request until a look has found the connection quiet again. */
  #stopLooking?: () => void;

  /** @param onOrphan Is given each response whose client leaves before it has ended. */
  constructor(
    readonly socket: Socket,
    protected readonly onOrphan: (response: Response) => void,
  ) {}

  protected get isAnnounced(): boolean {
    return this.#idleGrace !== undefined;
  }

  /** The responses that would be cut if the socket closed now. */
  abstract pending(): Response[];

  /** Asks the client to go elsewhere next time, and serves on. */
  announce(idleGrace: number): void {
    this.#idleGrace = idleGrace;
    if (this.#stopLooking || this.#hasRead) this.#markActive();
  }

  /** After `announce()`: closes as soon as nothing is pending and nothing was read for the idle grace. */
  drain(): void {
    this.#isDraining = true;
    this.#closeWhenQuiet();
  }

  /** After `drain()`: ends its event streams, and those that begin later. */
  endEventStreams(): void {
    this.endsEventStreams = true;
  }

  /** The socket has closed, or is in other hands. */
  release(): void {
    this.#stopLooking?.();
    this.#cancelTimer();
    this.#isDraining = this.endsEventStreams = false;
  }

  /** To be called for each request. The quiet time that follows it then counts towards the idle grace. */
  protected noteRequest(): void {
    this.#stopLooking ??= repeat(LOOK_MS, this.#look);
  }

  readonly #look = (): void => {
    const isQuiet = !this.#hasRead && this.pending().length === 0;
    if (!this.isAnnounced) this.#markActive();
    if (!isQuiet && !this.isAnnounced) return;
    this.#stopLooking!();
    this.#stopLooking = undefined;
  };

  get #hasRead(): boolean {
    return this.socket.bytesRead !== this.#bytesRead;
  }

  /** The quiet time starts now. */
  #markActive(): void {
    this.#quietSince = systemClock.now();
    this.#bytesRead = this.socket.bytesRead;
  }

  /** To be called whenever something that was pending may have ended. */
  protected readonly settle = (): void => {
    this.#markActive();
    this.#closeWhenQuiet();
  };

  #closeWhenQuiet(): void {
    this.#cancelTimer();
    if (!this.#isDraining) return;
    const wait = this.#quietSince + this.#idleGrace! - systemClock.now();
    this.#cancelTimer = systemClock.after(wait, () => {
      // After a busy stretch timers come before I/O, so look again once the sockets were polled.
      this.#cancelTimer = systemClock.after(0, () => this.#closeIfQuiet());
    });
  }

  protected close(): void {
    this.socket.destroy();
  }

  #closeIfQuiet(): void {
    if (this.pending().length > 0) return;
    if (!this.#hasRead || this.#renewals++ >= MAX_RENEWALS) this.close();
    else this.settle();
  }
}
