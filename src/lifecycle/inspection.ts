import { randomUUID } from 'node:crypto';
import { findingsOf, type Finding } from '../engine/verdict.js';
import { loopbackOrigin } from '../http/listener.js';
import { INSPECTION_FILE, writeInspection } from '../process/inspection-file.js';
import type { Inspection } from '../process/inspection-file.js';
import { processListeners } from '../process/process-listeners.js';
import { backgroundClock } from '../util/clock.js';
import { oneLine } from '../util/text.js';
import type { Coordinator } from './coordinator.js';
import type { Feature } from './feature.js';

/** What main.ts does after `listen()`, such as adding a signal listener, is seen by then. */
const SETTLE_MS = 300;
/** An HTTP application that has been initialised may never listen. */
const MAX_WAITS_FOR_LISTEN = 10;

/** Tells `nestjs-predestroy check` or `drill` about the application, if one of them has started it. */
export function inspection(host: Coordinator): Feature {
  const file = process.env[INSPECTION_FILE];
  if (!file || host.settings.isTesting) return {};
  const id = randomUUID();
  const write = (message: Inspection): void => writeInspection(file, id, message);

  function reportWhenSettled(waitsLeft: number): void {
    backgroundClock.after(SETTLE_MS, () => {
      if (host.state !== 'ready') return;
      if (host.isAboutToListen && waitsLeft > 0) return reportWhenSettled(waitsLeft - 1);
      const plan = host.plan();
      const warnings = [...host.log.warnings].map(([message, cause]) => ({
        cause,
        fatal: false,
        message,
      }));
      write({
        type: 'ready',
        plan,
        planText: String(plan),
        isListening: host.sources.isListening,
        origins: host.features
          .flatMap((feature) => feature.servers?.() ?? [])
          .flatMap((server) => loopbackOrigin(server) ?? []),
        probePort: host.settings.given.probes?.port,
        findings: [...warnings, ...otherListeners(host)],
      });
    });
  }

  return {
    onBuilt: () => write({ type: 'built' }),
    onReady: () => reportWhenSettled(MAX_WAITS_FOR_LISTEN),
    onReadinessAsked: () => write({ type: 'readiness asked' }),
    onEvent(event) {
      if (event.type !== 'end') return;
      const { report } = event;
      const { clean, stillRunning } = report;
      write({
        type: 'end',
        clean,
        text: String(report),
        stillRunning,
        findings: findingsOf(report),
      });
    },
  };
}

function otherListeners({ settings }: Coordinator): Finding[] {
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
