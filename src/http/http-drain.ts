import { Phase } from '../core/phase.js';
import type { Run } from '../core/run.js';
import { SEQUENCE } from '../core/sequence.js';
import type { Settings } from '../core/settings.js';
import type { Trigger } from '../core/source.js';
import { isPlainClose, type ShutdownReason } from '../process/reason.js';
import type { Drainable } from '../tracking/activity.js';
import { settlesWithin, systemClock } from '../util/clock.js';
import { isEventStream } from './event-stream.js';
import type { Handlers } from './handlers.js';
import { acceptLimit } from './listener.js';
import type { ServerDrain } from './server-drain.js';
import { cutStalled } from './stalled.js';

const IDLE_GRACE_MS = 500;

/** Drains the HTTP servers of one run, and the code that runs for their requests. */
export class HttpDrain implements Drainable {
  readonly servers: ServerDrain;
  /** Nest's `forceCloseConnections`. It holds for a bare `close()`, and a deploy drains all the same. */
  forcesClose = false;
  readonly #handlers: Handlers;
  readonly #settings: Pick<Settings, 'given' | 'limits'>;
  readonly #run: Run;
  #isAdded = false;

  constructor(servers: ServerDrain, handlers: Handlers, settings: Settings, run: Run) {
    this.servers = servers;
    this.#handlers = handlers;
    this.#settings = settings;
    this.#run = run;
  }

  get isIdle(): boolean {
    return this.servers.isIdle && this.#handlers.isIdle;
  }

  /** Makes it a part of the run's shutdown, unless it is. */
  addToRun(): void {
    if (this.#isAdded) return;
    this.#isAdded = true;
    const { servers } = this;
    this.#run.addSource({
      name: 'http',
      phase: Phase.Intake,
      work: this,
      isListening: () => servers.listening.length > 0,
      announce: ({ reason }) => servers.announce(this.#idleGrace(reason)),
      stop: (trigger) => this.#stop(trigger),
      finish: () => servers.release(),
      finishStep: { quiet: true },
    });
    this.#run.addStep({
      name: 'upgraded connections',
      ...SEQUENCE.upgradedConnections,
      quiet: true,
      run: () => servers.upgrades.close(),
    });
    this.#run.addStep({
      name: 'http servers',
      ...SEQUENCE.otherServers,
      quiet: true,
      run: () => servers.dispose(),
    });
  }

  async onIdle(): Promise<void> {
    await this.servers.onIdle();
    await this.#handlers.onIdle();
  }

  names(): string[] {
    return this.#handlers.namesWith(this.servers.pending().map(({ req }) => req));
  }

  abort(): void {
    this.servers.cut();
  }

  giveUp(): void {
    this.#handlers.giveUp();
  }

  takeUnfinished(): string[] {
    return this.#handlers.takeUnfinished();
  }

  async #stop({ reason, budget }: Trigger): Promise<void> {
    const { servers } = this;
    const handlers = this.#handlers;
    handlers.dropOrphansBefore(systemClock.now() - this.#settings.limits.timeout);
    try {
      await servers.stop(this.#idleGrace(reason), acceptLimit(reason, this.#settings.limits));
    } finally {
      this.#endEventStreams();
      if (reason.kind === 'crash') cutStalled(servers, handlers);
    }
    const isForced = this.forcesClose && isPlainClose(reason);
    if (isForced && !handlers.isIdle) this.#run.shutdown?.calls.giveUp();
    if (isForced) this.abort();
    const handlersMs = isForced ? 0 : budget.testCloseMs;
    if (handlersMs === undefined) return;
    // Nest alone waits for open connections, but not for handlers whose clients have left.
    const endsAt = systemClock.now() + handlersMs;
    await servers.onIdle();
    await settlesWithin(handlers.onIdle(), endsAt - systemClock.now());
    this.giveUp();
  }

  /**
   * An event stream ends once the running calls have, since the reply to a request that was accepted
   * may yet go out on it, as in MCP's HTTP+SSE transport.
   */
  #endEventStreams(): void {
    const { servers } = this;
    const { shutdown } = this.#run;
    if (!shutdown || !servers.pending().some(isEventStream)) return servers.endEventStreams();
    const allClosed = new AbortController();
    void servers.onIdle().then(() => allClosed.abort());
    void shutdown.calls.drainBriefly(allClosed.signal).then(() => servers.endEventStreams());
  }

  #idleGrace(reason: ShutdownReason): number {
    return this.#settings.given.http?.idleGrace ?? (isPlainClose(reason) ? 0 : IDLE_GRACE_MS);
  }
}
