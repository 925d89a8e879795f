import { describeReason, type ShutdownReason } from '../engine/reason.js';
import type { ShutdownReport, StepReport } from '../engine/report.js';
import {
  adviceOnCalls,
  describeFailure,
  failuresOf,
  summarize,
  workFindingsOf,
} from '../engine/verdict.js';
import { writeTerminationLog } from '../process/termination-log.js';
import { formatMs, listNames, messageOf } from '../util/text.js';
import { beginFields, endFields } from './log-fields.js';
import type { Log } from './log.js';

/** The summary counts the rest. */
const MAX_FAILURES_LOGGED = 50;
const MAX_TIMELINE_ROWS = 100;

/** Something that the shutdown is waiting for, with the names of its work if it has any. */
export interface Waiting {
  readonly name: string;
  readonly pending?: readonly string[];
}

/** Tells the log how one shutdown begins, what it waits for, what fails and how it ends. */
export class ShutdownLog {
  readonly #log: Log;
  readonly #logsOnlyTrouble: boolean;
  #failures = 0;

  constructor(log: Log, logsOnlyTrouble: boolean) {
    this.#log = log;
    this.#logsOnlyTrouble = logsOnlyTrouble;
  }

  begin(reason: ShutdownReason, timeout: number): void {
    if (this.#logsOnlyTrouble) return;
    this.#log.flush();
    this.#log.info(
      `Shutting down (${describeReason(reason)}), within ${formatMs(timeout)}`,
      beginFields(reason, timeout),
    );
  }

  /** @param calls The undeclared work that something is waiting for. */
  progress(steps: readonly Waiting[], calls: readonly string[], leftMs: number): void {
    const waits = calls.length > 0 ? [...steps, { name: 'running calls', pending: calls }] : steps;
    if (waits.length === 0) return;
    // Steps with nothing pending are waiting for the others.
    const busy = waits.filter(({ pending }) => pending?.length !== 0);
    const names = (busy.length > 0 ? busy : waits).map(({ name, pending = [] }) =>
      pending.length > 0 ? `${name} [${listNames(pending, 5)}]` : name,
    );
    const advice = calls.length > 0 ? `. ${adviceOnCalls(calls)}` : '';
    this.#log.info(
      `Waiting for ${listNames(names)}; ${formatMs(Math.max(leftMs, 0))} left${advice}`,
    );
  }

  stepEnded(step: StepReport): void {
    if (step.status === 'ok' || ++this.#failures > MAX_FAILURES_LOGGED) return;
    this.#log.failure(describeFailure(step), step.status === 'failed' ? step.error : undefined);
  }

  end(report: ShutdownReport, exitCode: number | undefined, terminationLog: string | false): void {
    const log = this.#log;
    if (this.#logsOnlyTrouble && report.clean) return;
    log.flush();
    try {
      if (terminationLog) writeTerminationLog(terminationLog, report);
    } catch (error) {
      log.warn(`The termination log was not written: ${messageOf(error)}`);
    }
    for (const { fatal, message } of workFindingsOf(report)) {
      if (fatal) log.failure(message);
      else log.warn(message);
    }
    const fields = endFields(report, exitCode);
    const showsTimeline =
      log.isText && failuresOf(report).length > 0 && report.steps.length <= MAX_TIMELINE_ROWS;
    if (report.clean) log.info(summarize(report), fields);
    else log.warn(showsTimeline ? String(report) : summarize(report), fields);
  }
}
