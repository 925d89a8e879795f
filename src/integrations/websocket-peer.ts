// Closes WebSocket clients once their work is done. The integrations for gateways and for graphql-ws share
// it.
import { once, type EventEmitter } from 'node:events';
import type { Log } from '../core/log.js';
import { Phase } from '../core/phase.js';
import type { AppRun } from '../core/app-run.js';
import type { StopContext } from '../core/source.js';
import { GOODBYE_MS } from '../http/upgrades.js';
import { idleTogether } from '../tracking/activity.js';
import { allEnded } from '../tracking/entry.js';
import { InFlight } from '../tracking/in-flight.js';
import { settlesWithin } from '../util/clock.js';

const NOT_HANDLED =
  'WebSocket messages that arrived while their connection was closing were not handled. ' +
  'A client must send again what has had no reply.';
const GOING_AWAY = 1001;
/**
 * The argument that makes engine.io's `close()` discard the transport. Without it, engine.io waits for the
 * client's next poll, which cannot come once the listener has closed.
 */
const DISCARD_TRANSPORT = true;

/** A `ws` socket, or the engine.io connection that carries a socket.io client's namespaces. */
export interface Wire extends EventEmitter {
  close(codeOrDiscard: number | boolean): void;
  /** Only an engine.io connection has this field. */
  readonly writeBuffer?: readonly unknown[];
  /** Only a `ws` socket has this method. */
  terminate?(): void;
}

/** One client of a gateway, and what is running for it. */
export class Peer {
  readonly handlers = new InFlight();
  /** The Observables that handlers have returned. Each may be a reply, or a subscription with no end. */
  readonly streams = new InFlight();
  readonly closed: Promise<unknown>;
  readonly #wire: Wire;
  #isClosing = false;

  constructor(
    wire: Wire,
    private readonly log: Log,
  ) {
    this.#wire = wire;
    this.closed = new Promise((resolve) => wire.once('close', resolve));
  }

  /** Whether a message that has arrived may be handled. It may not if the connection would close before its reply. */
  admit(): boolean {
    if (this.#isClosing) this.log.warnOnce(NOT_HANDLED);
    return !this.#isClosing;
  }

  /**
   * Waits for the running handlers, then up to `graceMs` for streams and further messages. It then takes
   * no more messages, and closes the connection once the last handler has replied.
   */
  async dismiss(graceMs: number): Promise<void> {
    await allEnded(this.handlers.awaited());
    await settlesWithin(
      idleTogether(() => [this.handlers, this.streams]),
      graceMs,
    );
    this.#isClosing = true;
    await idleTogether(() => [this.handlers]);
    const wire = this.#wire;
    if (wire.writeBuffer?.length) await settlesWithin(once(wire, 'drain'), GOODBYE_MS);
    // Close the transport, which makes a client reconnect. After socket.io's own `disconnect()` it would stay
    // away.
    wire.close(wire.writeBuffer ? DISCARD_TRANSPORT : GOING_AWAY);
    if (await settlesWithin(this.closed, GOODBYE_MS)) return;
    wire.terminate?.();
    await settlesWithin(this.closed, GOODBYE_MS);
  }
}

/** The clients of a server. A client that connects after the server has stopped is dismissed at once. */
export class Peers {
  readonly #currentRun: () => AppRun;
  readonly #work: InFlight;
  readonly #peers = new Map<Wire, Peer>();

  /** @param work Counts each client from its dismissal until it has gone. */
  constructor(currentRun: () => AppRun, work: InFlight) {
    this.#currentRun = currentRun;
    this.#work = work;
  }

  find(wire: Wire): Peer | undefined {
    return this.#peers.get(wire);
  }

  of(wire: Wire): Peer {
    const known = this.find(wire);
    if (known) return known;
    const peer = new Peer(wire, this.#currentRun().log);
    this.#peers.set(wire, peer);
    void peer.closed.then(() => this.#peers.delete(wire));
    const { shutdown, signals } = this.#currentRun();
    if (shutdown && signals.hasFired(Phase.Intake)) this.#dismiss(peer, shutdown);
    return peer;
  }

  dismissAll(trigger: StopContext): void {
    for (const peer of this.#peers.values()) this.#dismiss(peer, trigger);
  }

  #dismiss(peer: Peer, { budget }: StopContext): void {
    void peer.dismiss(budget.streamMs).finally(this.#work.begin('client'));
  }
}
