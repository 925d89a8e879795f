import { Phase } from '../core/phase.js';
import type { AppRun } from '../core/app-run.js';
import { SEQUENCE } from '../core/sequence.js';
import type { StopContext } from '../core/source.js';
import { noteTraffic } from '../health/health-checks.js';
import { answerReadinessProbe } from '../health/readiness-route.js';
import { isPlainClose, type ShutdownReason } from '../process/reason.js';
import type { Drainable, OnBegin } from '../tracking/activity.js';
import { waitWhile, type Entry } from '../tracking/entry.js';
import { backgroundClock, settlesWithin, systemClock } from '../util/clock.js';
import { acceptLimit } from './listener.js';
import { hasRunningHandler, Orphans, requestNameOf } from './orphans.js';
import { OverdueRequests } from './overdue-requests.js';
import type { Response } from './responses.js';
import { ServerDrain } from './server-drain.js';

/** The default of the option `http.idleGrace`: how long a connection must be quiet before it is closed. */
const IDLE_GRACE_MS = 500;

/** Drains the HTTP servers of one run, and the code that runs for their requests. */
export class HttpDrain implements Drainable {
  readonly servers: ServerDrain;
  /** Nest's option `forceCloseConnections`. It applies only to a bare `close()`. A deploy drains regardless. */
  forcesClose = false;
  readonly #orphans = new Orphans();
  readonly #overdue: OverdueRequests;
  readonly #run: AppRun;
  #hasLostOrphan = false;
  #cancelStreamLimit?: () => void;

  /** Adds the `http` source, and the steps that close upgraded connections and other servers, to the run. */
  constructor(run: AppRun) {
    this.#run = run;
    // The shutdown has given up on an overdue request, and does not wait for it again when its client leaves.
    const adopt = (response: Response): unknown =>
      this.#hasGivenUp || this.#orphans.adopt(response);
    const servers = (this.servers = new ServerDrain(adopt, (request, response) => {
      if (!run.shutdown) return false;
      noteTraffic(run.shutdown.traffic, request, response);
      return answerReadinessProbe(run, request, response);
    }));
    const overdue = (this.#overdue = new OverdueRequests(servers));
    this.#run.addSource({
      name: 'http',
      phase: Phase.Intake,
      work: this,
      isListening: () => servers.listening.length > 0,
      announce: ({ reason }) => servers.announce(this.#idleGrace(reason)),
      stop: (trigger) => this.#stop(trigger),
      reprieve: async () => (await overdue.wereAnswered()) && !this.#hasLostOrphan,
      finish: () => this.#hasOnlyStreams || servers.releaseCloseEvents(),
      finishStep: { quiet: true },
    });
    this.#run.addStep({
      name: 'upgraded connections',
      ...SEQUENCE.upgradedConnections,
      quiet: true,
      run: () => servers.upgrades.close(),
    });
    this.#run.addStep({
      name: 'event streams',
      ...SEQUENCE.eventStreams,
      quiet: true,
      run: () => this.#endEventStreams(),
      pending: () => (this.#hasGivenUp ? [] : servers.pending().map(requestNameOf)),
      giveUp: () => servers.cut(),
    });
    this.#run.addStep({
      name: 'overdue requests',
      ...SEQUENCE.overdueRequests,
      quiet: true,
      run: () => overdue.cut(),
    });
    this.#run.addStep({
      name: 'http servers',
      ...SEQUENCE.otherServers,
      quiet: true,
      run: () => servers.dispose(),
    });
  }

  /** An event stream is not awaited. It stays open during Drain, since a reply may still go out on it. */
  get isIdle(): boolean {
    return (this.#hasGivenUp || !this.servers.isBusy) && this.#orphans.isIdle;
  }

  get lost(): string[] {
    return this.#overdue.lost;
  }

  async onIdle(): Promise<void> {
    await this.#requestsEnded();
    await this.#orphans.onIdle();
  }

  follow(onBegin?: OnBegin): Entry[] {
    return this.#orphans.follow(onBegin);
  }

  names(): string[] {
    const responses = this.#hasGivenUp ? [] : this.servers.pending();
    return [...responses.map(requestNameOf), ...this.#orphans.names()];
  }

  /** A request has no signal. */
  abort(): void {}

  giveUp(): void {
    this.#hasLostOrphan ||= !this.#orphans.isIdle;
    this.#orphans.giveUp();
    if (!this.#hasGivenUp) this.#overdue.keepOpen(this.#run.shutdown!.waits);
  }

  takeUnfinished(): string[] {
    return [...this.lost, ...this.#orphans.takeUnfinished()];
  }

  get #hasGivenUp(): boolean {
    return this.#overdue.responses !== undefined;
  }

  get #hasOnlyStreams(): boolean {
    return !this.#hasGivenUp && !this.servers.isIdle;
  }

  /** No event tells that a response has turned out to be an event stream, so this polls. */
  #requestsEnded(): Promise<unknown> {
    const isBusy = (): boolean => !this.#hasGivenUp && this.servers.isBusy;
    return Promise.race([this.servers.onIdle(), waitWhile(isBusy)]);
  }

  async #stop({ reason, budget }: StopContext): Promise<void> {
    const { servers } = this;
    const orphans = this.#orphans;
    orphans.dropBefore(systemClock.now() - this.#run.settings.limits.timeout);
    try {
      await servers.stop(this.#idleGrace(reason), acceptLimit(reason, this.#run.settings.limits));
    } finally {
      // Code that awaits the server's `close` would hold Drain, and with it the streams that it is waiting for.
      if (servers.isCloseAwaited) servers.endEventStreams();
      else
        this.#cancelStreamLimit = backgroundClock.after(budget.graceMs, () =>
          servers.endEventStreams(),
        );
    }
    const isForced = this.forcesClose && isPlainClose(reason);
    const cutsHandler = isForced && (!orphans.isIdle || servers.pending().some(hasRunningHandler));
    if (cutsHandler) this.#run.shutdown?.waits.giveUp();
    if (isForced) servers.cut();
    const orphansMs = isForced ? 0 : budget.testCloseMs;
    if (orphansMs === undefined) return;
    // This is a forced close, or a test's. Nest alone waits for open connections, but not for handlers whose
    // clients have left. So those handlers get only `orphansMs`.
    const endsAt = systemClock.now() + orphansMs;
    await this.#requestsEnded();
    await settlesWithin(orphans.onIdle(), endsAt - systemClock.now());
    orphans.giveUp();
  }

  async #endEventStreams(): Promise<void> {
    this.#cancelStreamLimit?.();
    this.servers.endEventStreams();
    if (!this.#hasGivenUp) await this.servers.onIdle();
    this.servers.releaseCloseEvents();
  }

  #idleGrace(reason: ShutdownReason): number {
    return this.#run.settings.given.http?.idleGrace ?? (isPlainClose(reason) ? 0 : IDLE_GRACE_MS);
  }
}
