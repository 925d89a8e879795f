// The waits for the answers on connections, which is rule 5 of docs/background-work.md. connections.ts records
// the writes and the answers. Times in this file are those of the clock, and do not count from the trigger.
import type { Budget } from '../core/budget.js';
import type { CallsHost } from './calls-host.js';
import type { ClientConnections, Connection } from './connections.js';

interface Host extends CallsHost {
  /** Unset if connections are not watched. */
  connections(): ClientConnections | undefined;
  /** Whether a loop or a poller is at work, which may be what keeps writing. */
  mayBePolling(): boolean;
  /** Whether `runningCalls.ignore` has this name. */
  isIgnored(name: string): boolean;
  /** Is called as a wait begins in which a write has no answer. */
  onUnanswered(): void;
  /** Polls while `isBusy()`, for as long as undeclared work may be awaited. */
  pollWhile(isBusy: () => boolean): Promise<void>;
}

const nameOf = (connection: Connection): string => `connection to ${connection.address()}`;

/**
 * Gives each write a few seconds for its answer. A "conversation" is a series of writes of which each follows the
 * answer to the last, as when a closure sends queries in turn. It is awaited for as long as it goes on, unless it
 * may be a poller's.
 */
export class AnswerWaits {
  /** The address of each connection whose last write had no answer when a wait ended. */
  readonly unanswered = new Map<Connection, string>();
  /** The names of the conversations that have outlasted their time. */
  readonly cut = new Set<string>();
  /** When the running wait ends at the latest, unless more is written. */
  endsAt = 0;
  /** For the log: the names of the conversations that are being awaited. */
  awaited: string[] = [];
  /** The connections that were still busy when a wait ended. They have had their few seconds. */
  readonly #leftBusy = new Set<Connection>();
  /** When the last wait ended. Earlier writes are not awaited again. */
  #awaitedUntil = -Infinity;
  #running?: Promise<void>;

  constructor(private readonly host: Host) {}

  /** All callers share one wait. */
  wait(): Promise<void> {
    return (this.#running ??= this.#wait().finally(() => (this.#running = undefined)));
  }

  /**
   * An earlier wait may have given up on a conversation because a poller seemed to be behind it. If the conversation
   * has outlived that poller, this waits for it again.
   */
  resume(): Promise<void> | undefined {
    const isOn = [...this.#leftBusy].some((connection) => this.#isConversation(connection));
    return isOn && this.host.engine.elapsed < this.#budget.drainEndsAt ? this.wait() : undefined;
  }

  async #wait(): Promise<void> {
    const { clock, engine } = this.host;
    const connections = this.host.connections();
    if (!connections) return;
    const { connectionMs, drainEndsAt } = this.#budget;
    const beganAt = clock.now();
    const timeUpAt = beganAt - engine.elapsed + drainEndsAt;
    /** When the wait for a connection ends at the latest. A client that keeps logging would else hold it for ever. */
    const capOf = (connection: Connection): number =>
      Math.max(
        this.#isConversation(connection) ? timeUpAt : 0,
        this.#leftBusy.has(connection) ? 0 : beganAt + connectionMs,
      );
    let written: Connection[] = [];
    let busy: Connection[] = [];
    let polledAt = -Infinity;
    await this.host.pollWhile(() => {
      const now = clock.now();
      written = connections.all.filter(
        (one) => one.writtenAt > this.#awaitedUntil || this.#leftBusy.has(one),
      );
      const isActive = (one: Connection): boolean => !one.hasAnswer || one.activeAt >= polledAt;
      busy = written.filter((one) => isActive(one) && now < this.#limitOf(one, beganAt));
      // The first look cannot tell whether another write is going to follow an answer.
      const goingOn = polledAt < 0 ? busy.filter((one) => !one.hasAnswer) : busy;
      if (polledAt < 0 && goingOn.length > 0) this.host.onUnanswered();
      polledAt = connections.polledAt = now;
      const limits = busy.map((one) => Math.min(this.#limitOf(one, beganAt), capOf(one)));
      this.endsAt = limits.reduce((a, b) => Math.max(a, b), 0);
      this.awaited = goingOn.filter((one) => this.#isConversation(one)).map(nameOf);
      return now < this.endsAt;
    });

    connections.polledAt = Infinity;
    for (const one of written)
      if (!one.hasAnswer && !(one.followsAnswer && busy.includes(one)))
        this.unanswered.set(one, one.address());
    // A conversation that is still going on has outlasted the time for work.
    for (const name of this.awaited.splice(0)) this.cut.add(name);
    for (const one of this.#leftBusy) if (!busy.includes(one)) this.#leftBusy.delete(one);
    for (const one of busy) if (one.followsAnswer) this.#leftBusy.add(one);
    this.#awaitedUntil = clock.now();
  }

  /**
   * The time until which the last write is awaited. An answer may keep arriving for a few seconds. Later data is
   * taken for a push from the server, and is not awaited. A write that has already had no answer for a fifth of
   * `timeout` of this shutdown, as that of a long poll or of a request that was cut, gets no more time.
   */
  #limitOf({ hasAnswer, answeredAt, writtenAt }: Connection, beganAt: number): number {
    const { clock, engine } = this.host;
    const { connectionMs, graceMs } = this.#budget;
    if (hasAnswer) return answeredAt + connectionMs;
    const intakeBeganAt = clock.now() - engine.elapsed + engine.announceEndedAt;
    return Math.min(
      Math.max(writtenAt, beganAt) + connectionMs,
      Math.max(writtenAt, intakeBeganAt) + graceMs,
    );
  }

  /** Like a call, a conversation may be a loop if it has gone on since the start-up or for longer than `timeout`. */
  #isConversation(connection: Connection): boolean {
    const { clock, engine, mayBePolling, isIgnored } = this.host;
    const isOld = clock.now() - engine.elapsed - connection.talksSince > this.#budget.loopAgeMs;
    return connection.followsAnswer && !isOld && !mayBePolling() && !isIgnored(nameOf(connection));
  }

  get #budget(): Budget {
    return this.host.trigger.budget;
  }
}
