import type { EventEmitter } from 'node:events';
import { settlesWithin } from '../engine/clock.js';
import { GOODBYE_MS } from '../http/upgrades.js';
import { idleTogether } from '../work/activity.js';
import { InFlight } from '../work/in-flight.js';

const GOING_AWAY = 1001;

/** A `ws` socket, or the engine.io connection that carries a socket.io client's namespaces. */
export interface Wire extends EventEmitter {
  close(codeOrDiscard?: number | boolean): void;
  terminate?(): void;
}

/** One client of a gateway, and what is running for it. */
export class Peer {
  readonly handlers = new InFlight();
  /** The Observables that handlers have returned. One may be a reply, or a subscription with no end. */
  readonly streams = new InFlight();
  readonly closed: Promise<unknown>;
  readonly #wire: Wire;

  constructor(wire: Wire) {
    this.#wire = wire;
    this.closed = new Promise((resolve) => wire.once('close', resolve));
  }

  /** Waits for the running handlers, then up to `graceMs` for streams and further messages, and closes. */
  async dismiss(graceMs: number): Promise<void> {
    await this.handlers.onCurrentEnded();
    await settlesWithin(
      idleTogether(() => [this.handlers, this.streams]),
      graceMs,
    );
    const wire = this.#wire;
    // After socket.io's own `disconnect()` a client stays away. After a closed transport it reconnects.
    wire.close(wire.terminate ? GOING_AWAY : undefined);
    if (await settlesWithin(this.closed, GOODBYE_MS)) return;
    if (wire.terminate) wire.terminate();
    else wire.close(true);
    await settlesWithin(this.closed, GOODBYE_MS);
  }
}
