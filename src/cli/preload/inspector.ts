import { randomUUID } from 'node:crypto';
import { subscribe } from 'node:diagnostics_channel';
import { appendFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { constants } from 'node:os';
import { Server as TlsServer } from 'node:tls';
import { failure, findingsOf, note, type Finding } from '../../core/report/verdict.js';
import type { AppRun } from '../../core/app-run.js';
import type { Source } from '../../core/source.js';
import type { Step } from '../../core/step.js';
import type { TaskExecutor } from '../../executor/task-executor.js';
import { backgroundClock } from '../../util/clock.js';
import { oneLine } from '../../util/text.js';
import { INSPECTION_FILE, IS_CHECK, WATCH_MS, type InspectionMessage } from '../inspection-file.js';
import type { Inspected } from './inspected.js';
import { listenerFindings } from './listener-findings.js';
import { TimerWatch } from './timer-watch.js';

/**
 * The pause before the application is reported as ready, and between two looks at its timers. It gives time
 * to what the application's main.ts does after `listen()`, such as starting a queue, and to a timer's tick
 * that goes on after a query.
 */
const SETTLE_MS = 300;
/** How many more pauses are spent waiting for `listen()`. An initialised HTTP application may never call it. */
const MAX_WAITS_FOR_LISTEN = 10;

/** Every server on which the process has listened, since a readiness probe may ask any of them. */
const allServers: Server[] = [];
subscribe('tracing:net.server.listen:asyncEnd', (message) =>
  allServers.push(Object(message).server),
);

/** Reports on one application to `nestjs-predestroy check` or `drill`, by writing to the inspection file. */
export class Inspector {
  readonly #id = randomUUID();
  readonly #file = process.env[INSPECTION_FILE]!;
  readonly #isCheck = Boolean(process.env[IS_CHECK]);
  readonly #app: Inspected;
  readonly #timers: TimerWatch;

  constructor(app: Inspected) {
    this.#app = app;
    this.#timers = new TimerWatch(app, this.#isCheck);
  }

  built(): void {
    this.#write({ type: 'built' });
  }

  followHook(hook: Step): Step {
    return this.#timers.follow(hook);
  }

  ready(run: AppRun, servers: () => Server[], waitsLeft = MAX_WAITS_FOR_LISTEN): void {
    backgroundClock.after(SETTLE_MS, () => {
      if (run.state !== 'ready') return;
      if (run.isAboutToListen && waitsLeft > 0) return this.ready(run, servers, waitsLeft - 1);
      const plan = run.plan();
      this.#write({
        type: 'ready',
        plan,
        planText: String(plan),
        isListening: run.sources.isListening,
        origins: servers().flatMap(loopbackOrigin),
        allOrigins: allServers.flatMap(loopbackOrigin),
        signals: Object.keys(constants.signals).filter((name) => process.listenerCount(name) > 0),
        probePort: run.settings.given.probes?.port,
        restarts: run.settings.given.restartOn !== undefined,
      });
      if (this.#isCheck) this.#watchTimers(backgroundClock.now() + WATCH_MS);
    });
  }

  /** Reports when the shutdown of this run begins, and how it ends. */
  follow(run: AppRun): void {
    const { undeclared, log } = this.#app;
    let runningAtSignal: string[] = [];
    let ofListeners: Finding[] = [];
    run.events.subscribe((event) => {
      if (event.type === 'begin') {
        // Loops and outbound requests, such as a long poll, are left out, since they also run in an idle
        // worker.
        const calls = undeclared.running().filter(({ kind, isLoop }) => kind === 'call' && !isLoop);
        const declared = run.sources.work.flatMap((work) => work.names());
        runningAtSignal = [...declared, ...calls.map(({ name }) => name)];
        ofListeners = listenerFindings(this.#app);
        this.#write({ type: 'begin' });
      }
      if (event.type !== 'end') return;
      const { report } = event;
      const warnings = [...log.warnings].map(([message, cause]) =>
        (cause === 'indicator-unchecked' ? failure : note)(cause, message),
      );
      this.#write({
        type: 'end',
        clean: report.clean,
        text: String(report),
        steps: report.steps.map(({ name }) => name),
        stillRunning: report.stillRunning,
        runningAtSignal,
        timersLeft: report.leftAtExit ? this.#timers.leftAtExit : [],
        findings: [
          findingsOf(report),
          warnings,
          ofListeners,
          run.sources.all.flatMap(findFailedTasks),
          this.#timers.findings(report),
        ].flat(),
      });
    });
  }

  /**
   * Writes `watched` when no timer's tick is worth waiting for, or at the time `until`. A tick needs a moment
   * to set its next timer, so two looks in a row must find nothing to wait for.
   */
  #watchTimers(until: number, wasSettled = true): void {
    const isSettled = !this.#timers.isWaitingForTick;
    if ((isSettled && wasSettled) || backgroundClock.now() >= until)
      return this.#write({ type: 'watched' });
    backgroundClock.after(SETTLE_MS, () => this.#watchTimers(until, isSettled));
  }

  #write(message: InspectionMessage): void {
    appendFileSync(this.#file, `${JSON.stringify({ app: this.#id, ...message })}\n`);
  }
}

/** Where an HTTP server can be reached over loopback, if it can. */
function loopbackOrigin(server: Server): string[] {
  const bound = server.address();
  if (!bound || typeof bound === 'string') return [];
  const { address, port } = bound;
  const host = { '0.0.0.0': '127.0.0.1', '::': '127.0.0.1', '::1': '[::1]' }[address] ?? address;
  if (!/^(127\.|\[)/.test(host)) return [];
  return [`${server instanceof TlsServer ? 'https' : 'http'}://${host}:${port}`];
}

/** A note if the source is an executor whose tasks have failed, before the shutdown or during it. */
function findFailedTasks({ name, subject }: Source): Finding[] {
  const count = (subject as Partial<TaskExecutor> | undefined)?.failedCount;
  if (!count) return [];
  const message = `${oneLine(name)}: ${count} of its tasks failed, so their work was not done. The application's log or their callers have the errors.`;
  return [note('tasks-failed', message)];
}
