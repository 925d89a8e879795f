import type { ShutdownEvent } from '../engine/events.js';
import { describeReason, isPlainClose } from '../engine/reason.js';
import type { ShutdownReport } from '../engine/report.js';
import { describeFailure, failuresOf, summarize, workFindingsOf } from '../engine/verdict.js';
import { formatMs, listNames, messageOf } from '../util/text.js';
import { writeTerminationLog } from '../process/termination-log.js';
import { repeat } from '../util/clock.js';
import type { Coordinator } from './coordinator.js';
import type { Feature } from './feature.js';

const PROGRESS_MS = 3000;
const MAX_FAILURES_LOGGED = 50;
const MAX_TIMELINE_ROWS = 100;

/** Tells the log how the shutdown begins, what it waits for, what fails and how it ends. */
export class ShutdownLogger implements Feature {
  readonly #host: Coordinator;
  #failures = 0;
  /**
   * Whether this is a bare `close()` of an application that never listened, such as one that was built
   * only to read the configuration. The process lives on, so only trouble is logged.
   */
  #isTemporary = false;
  #stopProgress?: () => void;

  constructor(host: Coordinator) {
    this.#host = host;
  }

  onEvent(event: ShutdownEvent): void {
    const { log, settings, applications } = this.#host;
    if (event.type === 'begin') {
      this.#failures = 0;
      this.#isTemporary = isPlainClose(event.reason) && !applications.wasAskedToListen;
      if (!this.#isTemporary) {
        log.flush();
        log.info(
          `Shutting down (${describeReason(event.reason)}), within ${formatMs(settings.limits.timeout)}`,
        );
      }
      const engine = this.#host.round.engine!;
      this.#stopProgress = repeat(PROGRESS_MS, () => engine.guard(() => this.#logProgress()));
    } else if (event.type === 'step-end' && event.status !== 'ok') {
      // The summary counts the rest.
      if (++this.#failures > MAX_FAILURES_LOGGED) return;
      log.failure(describeFailure(event), event.status === 'failed' ? event.error : undefined);
    } else if (event.type === 'end') {
      this.#stopProgress?.();
      this.#logEnd(event.report);
    }
  }

  #logProgress(): void {
    const { running, left } = this.#host.round.engine!;
    const calls = this.#host.undeclared.awaited;
    const waits = [
      ...running.map((step) => ({ name: step.name, pending: step.pending?.() })),
      ...(calls.length > 0 ? [{ name: 'running calls', pending: calls }] : []),
    ];
    if (waits.length === 0) return;
    // Steps with nothing pending are waiting for the others.
    const busy = waits.filter(({ pending }) => pending?.length !== 0);
    const names = (busy.length > 0 ? busy : waits).map(({ name, pending = [] }) =>
      pending.length > 0 ? `${name} [${listNames(pending, 5)}]` : name,
    );
    this.#host.log.info(`Waiting for ${listNames(names)}; ${formatMs(Math.max(left, 0))} left`);
  }

  #logEnd(report: ShutdownReport): void {
    const { log, settings } = this.#host;
    if (this.#isTemporary && report.clean) return;
    log.flush();
    if (settings.terminationLog) {
      try {
        writeTerminationLog(settings.terminationLog, report);
      } catch (error) {
        log.warn(`The termination log was not written: ${messageOf(error)}`);
      }
    }
    for (const { fatal, message } of workFindingsOf(report)) {
      if (fatal) log.failure(message);
      else log.warn(message);
    }
    if (report.clean) log.info(summarize(report));
    else
      log.warn(
        report.steps.length > MAX_TIMELINE_ROWS || failuresOf(report).length === 0
          ? summarize(report)
          : String(report),
      );
  }
}
