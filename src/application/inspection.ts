import { randomUUID } from 'node:crypto';
import type { Server } from 'node:net';
import { findingsOf, type Finding } from '../engine/verdict.js';
import { loopbackOrigin } from '../http/listener.js';
import type { Log } from '../lifecycle/log.js';
import type { Run } from '../lifecycle/run.js';
import type { Settings } from '../lifecycle/settings.js';
import { INSPECTION_FILE, writeInspection } from '../process/inspection-file.js';
import type { Inspection } from '../process/inspection-file.js';
import { processListeners } from '../process/process-listeners.js';
import { backgroundClock } from '../util/clock.js';
import { oneLine } from '../util/text.js';

/** What main.ts does after `listen()`, such as adding a signal listener, is seen by then. */
const SETTLE_MS = 300;
/** An HTTP application that has been initialised may never listen. */
const MAX_WAITS_FOR_LISTEN = 10;

type Inspected = Pick<Run, 'state' | 'isAboutToListen' | 'plan' | 'sources' | 'events'>;

/** Tells `nestjs-predestroy check` or `drill` about the application. */
export class Inspector {
  readonly #id = randomUUID();
  readonly #file: string;
  readonly #settings: Settings;
  readonly #log: Log;

  /** Gives one only if one of those commands has started the process. */
  static ifAsked(settings: Settings, log: Log): Inspector | undefined {
    const file = process.env[INSPECTION_FILE];
    return file && !settings.isTesting ? new Inspector(file, settings, log) : undefined;
  }

  private constructor(file: string, settings: Settings, log: Log) {
    this.#file = file;
    this.#settings = settings;
    this.#log = log;
  }

  built(): void {
    this.#write({ type: 'built' });
  }

  readinessAsked(): void {
    this.#write({ type: 'readiness asked' });
  }

  ready(run: Inspected, servers: () => Server[], waitsLeft = MAX_WAITS_FOR_LISTEN): void {
    backgroundClock.after(SETTLE_MS, () => {
      if (run.state !== 'ready') return;
      if (run.isAboutToListen && waitsLeft > 0) return this.ready(run, servers, waitsLeft - 1);
      const plan = run.plan();
      const warnings = [...this.#log.warnings].map(([message, cause]) => ({
        cause,
        fatal: false,
        message,
      }));
      this.#write({
        type: 'ready',
        plan,
        planText: String(plan),
        isListening: run.sources.isListening,
        origins: servers().flatMap((server) => loopbackOrigin(server) ?? []),
        probePort: this.#settings.given.probes?.port,
        findings: [...warnings, ...otherListeners(this.#settings)],
      });
    });
  }

  /** Tells how the shutdown of this run ends. */
  follow(run: Inspected): void {
    run.events.subscribe((event) => {
      if (event.type !== 'end') return;
      const { report } = event;
      const { clean, stillRunning } = report;
      const findings = findingsOf(report);
      this.#write({ type: 'end', clean, text: String(report), stillRunning, findings });
    });
  }

  #write(message: Inspection): void {
    writeInspection(this.#file, this.#id, message);
  }
}

function otherListeners(settings: Settings): Finding[] {
  const found = (cause: string, events: readonly string[], fix: string): Finding[] =>
    [...new Set(events)].flatMap((event) =>
      processListeners.othersFor(event).map((listener) => {
        const name = listener.name || String(listener).replace(/\s+/g, ' ').slice(0, 60);
        return {
          cause,
          fatal: false,
          message: `Other code listens for ${event}: ${oneLine(name)}. ${fix}`,
        };
      }),
    );
  return [
    ...found(
      'signal-listener',
      settings.signals,
      'It runs at the signal, while work still drains, and its first process.exit() is postponed. If it closes or ' +
        'flushes something, move that into a hook: shutdown.register(hook, { name, phase: Phase.Final }).',
    ),
    ...found(
      'crash-listener',
      settings.handleCrashes === undefined ? ['uncaughtException'] : [],
      'If it exits, the application drains first. If it does not, the application serves on after a crash: ' +
        'set handleCrashes: true to shut down then too.',
    ),
  ];
}
