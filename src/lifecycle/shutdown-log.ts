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
import { formatMs, listNames, messageOf, oneLine } from '../util/text.js';
import { beginFields, endFields } from './log-fields.js';
import type { Log } from './log.js';

/** The summary counts the rest. */
const MAX_FAILURES_LOGGED = 50;
const MAX_TIMELINE_ROWS = 100;
/** No load balancer notices in less than a second. It is just under that, as a timer may fire a little early. */
const SLEEP_MS = 990;

/** Something that the shutdown is waiting for, with the names of its work if it has any. */
export interface Waiting {
  readonly name: string;
  readonly pending?: readonly string[];
}

/** Tells the log how one shutdown begins, what it waits for, what fails and how it ends. */
export class ShutdownLog {
  #failures = 0;
  #hasAdvised = false;

  /** @param wasListening Whether traffic was being pushed to the application at the trigger. */
  constructor(
    private readonly log: Log,
    private readonly logsOnlyTrouble: boolean,
    private readonly wasListening: boolean,
  ) {}

  begin(reason: ShutdownReason, timeout: number): void {
    if (this.logsOnlyTrouble) return;
    this.log.flush();
    this.log.info(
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
    this.log.info(
      `Waiting for ${listNames(names)}; ${formatMs(Math.max(leftMs, 0))} left${advice}`,
    );
  }

  stepEnded(step: StepReport): void {
    const { name, status, durationMs, error } = step;
    const maySleep = name.includes('.beforeApplicationShutdown') && durationMs >= SLEEP_MS;
    if (maySleep && this.wasListening) {
      this.log.warnOnce(
        `${oneLine(name)} took ${formatMs(durationMs)}, behind a closed listener. If it sleeps for ` +
          "the load balancer, remove that sleep: ShutdownModule's readinessDelay replaces it.",
        'sleep-after-close',
      );
    }
    if (status === 'ok' || ++this.#failures > MAX_FAILURES_LOGGED) return;
    const message = describeFailure(step, !this.#hasAdvised);
    this.log.failure(message, status === 'failed' ? error : undefined);
    this.#hasAdvised ||= status === 'timed-out';
  }

  end(report: ShutdownReport, exitCode: number | undefined, terminationLog: string | false): void {
    const { log } = this;
    if (this.logsOnlyTrouble && report.clean) return;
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
