import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { findingsOf, note, type Finding } from '../engine/verdict.js';
import { loopbackOrigin } from '../http/listener.js';
import type { DeclaredStep } from '../lifecycle/declared-step.js';
import type { Log } from '../lifecycle/log.js';
import type { Run } from '../lifecycle/run.js';
import type { Settings } from '../lifecycle/settings.js';
import type { UndeclaredWork } from '../lifecycle/undeclared/undeclared-work.js';
import {
  INSPECTION_FILE,
  IS_CHECK,
  WATCH_MS,
  type Inspection,
} from '../process/inspection-file.js';
import { backgroundClock } from '../util/clock.js';
import { listenerFindings } from './listener-findings.js';
import { TimerWatch } from './timer-watch.js';

/** What main.ts does after `listen()`, such as starting a queue, or a tick after its query, is seen by then. */
const SETTLE_MS = 300;
/** An HTTP application that has been initialised may never listen. */
const MAX_WAITS_FOR_LISTEN = 10;

type Inspected = Pick<Run, 'state' | 'isAboutToListen' | 'plan' | 'sources' | 'events'>;

/** Whether `check` or the drill has started the process. */
export const isInspected = (): boolean => Boolean(process.env[INSPECTION_FILE]);

/** Tells `nestjs-predestroy check` or `drill` about the application. */
export class Inspector {
  readonly #id = randomUUID();
  readonly #file = process.env[INSPECTION_FILE]!;
  readonly #settings: Settings;
  readonly #log: Log;
  readonly #isCheck = Boolean(process.env[IS_CHECK]);
  readonly #timers: TimerWatch;

  constructor(settings: Settings, log: Log, drainedPackages: () => string[]) {
    this.#settings = settings;
    this.#log = log;
    const ignored = (): readonly string[] => settings.ignoredCalls;
    this.#timers = new TimerWatch({ isIdle: this.#isCheck, drainedPackages, ignored });
  }

  built(): void {
    this.#write({ type: 'built' });
  }

  followHook(hook: DeclaredStep): DeclaredStep {
    return this.#timers.follow(hook);
  }

  ready(run: Inspected, servers: () => Server[], waitsLeft = MAX_WAITS_FOR_LISTEN): void {
    backgroundClock.after(SETTLE_MS, () => {
      if (run.state !== 'ready') return;
      if (run.isAboutToListen && waitsLeft > 0) return this.ready(run, servers, waitsLeft - 1);
      const plan = run.plan();
      this.#write({
        type: 'ready',
        plan,
        planText: String(plan),
        isListening: run.sources.isListening,
        origins: servers().flatMap((server) => loopbackOrigin(server) ?? []),
        probePort: this.#settings.given.probes?.port,
        restarts: this.#settings.given.restartOn !== undefined,
      });
      if (this.#isCheck) this.#watchTimers(backgroundClock.now() + WATCH_MS);
    });
  }

  /** Tells how the shutdown of this run ends. */
  follow(run: Inspected, undeclared: Pick<UndeclaredWork, 'running'>): void {
    let runningAtSignal: string[] = [];
    let ofListeners: Finding[] = [];
    run.events.subscribe((event) => {
      if (event.type === 'begin') {
        // Loops and outbound requests, such as a long poll, run in an idle worker too.
        const calls = undeclared.running().filter(({ kind, isLoop }) => kind === 'call' && !isLoop);
        const declared = run.sources.all.flatMap(({ work }) => work.names());
        runningAtSignal = [...declared, ...calls.map(({ name }) => name)];
        ofListeners = listenerFindings(this.#settings);
        this.#write({ type: 'begin' });
      }
      if (event.type !== 'end') return;
      const { report } = event;
      const warnings = [...this.#log.warnings].map(([message, cause]) => note(cause, message));
      this.#write({
        type: 'end',
        clean: report.clean,
        text: String(report),
        steps: report.steps.map(({ name }) => name),
        stillRunning: report.stillRunning,
        runningAtSignal,
        timersLeft: report.leftAtExit ? this.#timers.allLeft : [],
        findings: [findingsOf(report), warnings, ofListeners, this.#timers.findings(report)].flat(),
      });
    });
  }

  /** A tick needs a moment to set its next timer, so it ends only when two looks in a row find nothing to wait for. */
  #watchTimers(until: number, wasSettled = true): void {
    const isSettled = !this.#timers.awaitsTick;
    if ((isSettled && wasSettled) || backgroundClock.now() >= until)
      return this.#write({ type: 'watched' });
    backgroundClock.after(SETTLE_MS, () => this.#watchTimers(until, isSettled));
  }

  #write(message: Inspection): void {
    appendFileSync(this.#file, `${JSON.stringify({ app: this.#id, ...message })}\n`);
  }
}
