import { describeReason, type ShutdownReason } from '../../process/reason.js';
import { printError } from '../../process/stdio.js';
import { groupBy } from '../../util/group-by.js';
import { formatMs, listNames, messageOf, oneLine } from '../../util/text.js';
import type { Log } from '../log.js';
import { beginFields, endFields } from './log-fields.js';
import type { ShutdownReport, StepReport } from './report.js';
import { writeTerminationLog } from './termination-log.js';
import {
  describeFailure,
  describePhases,
  failuresOf,
  summarize,
  workFindingsOf,
} from './verdict.js';

/** Failures beyond this number get no line of their own. The summary still counts them. */
const MAX_FAILURES_LOGGED = 50;
/**
 * A `beforeApplicationShutdown` hook that takes this long may be sleeping for the load balancer. No load
 * balancer notices in less than a second. The value is just under that, as a timer may fire a little early.
 */
const MIN_SLEEP_MS = 990;

/** Something that the shutdown is waiting for, with the names of its work if it has any. */
export interface Waiting {
  readonly name: string;
  readonly pending?: readonly string[];
  /** The time until the shutdown stops waiting. */
  readonly leftMs: number;
}

/** Logs how one shutdown begins, what it waits for, what fails, and how it ends. */
export class ShutdownLog {
  #failures = 0;
  /** Writes the "Shutting down" line. It is set only while a quiet shutdown holds that line back. */
  #heldBackLine?: () => void;

  /** @param wasListening Whether traffic was being pushed to the application at the trigger. */
  constructor(
    private readonly log: Log,
    private readonly wasListening: boolean,
  ) {}

  /** @param isQuiet Whether to log nothing, unless the shutdown takes long or something goes wrong. */
  begin(reason: ShutdownReason, timeout: number, isQuiet: boolean): void {
    this.#heldBackLine = () => {
      this.#heldBackLine = undefined;
      this.log.flush();
      this.log.info(
        `Shutting down (${describeReason(reason)}), within ${formatMs(timeout)}`,
        beginFields(reason, timeout),
      );
    };
    if (!isQuiet) this.#heldBackLine();
  }

  /**
   * Logs what the shutdown is waiting for. Waits whose time is up in the same second share a line.
   *
   * @param calls The undeclared work that the shutdown is waiting for.
   */
  progress(steps: readonly Waiting[], calls: Required<Waiting>): void {
    const waits = calls.pending.length > 0 ? [...steps, calls] : steps;
    // Steps with nothing pending are waiting for the others.
    const busy = waits.filter(({ pending }) => pending?.length !== 0);
    const seconds = ({ leftMs }: Waiting): number => Math.round(leftMs / 1000);
    for (const group of groupBy(busy.length > 0 ? busy : waits, seconds).values()) {
      const names = group.map(({ name, pending = [] }) =>
        pending.length > 0 ? `${name} [${listNames(pending, 5)}]` : name,
      );
      this.#heldBackLine?.();
      this.log.info(
        `Waiting for ${listNames(names)}; ${formatMs(Math.max(group[0]!.leftMs, 0))} left`,
      );
    }
  }

  /** Logs that a hook starts ahead of its place, because it may end these calls. */
  turn(hook: string, calls: readonly string[], leftMs: number): void {
    this.#heldBackLine?.();
    this.log.info(
      `The time is up for ${listNames(calls, 5)}, so ${oneLine(hook)} has its turn; ${formatMs(leftMs)} left`,
    );
  }

  /** @param ignoresFailure Whether a failure of this step leaves the exit code alone. */
  stepEnded(step: StepReport, ignoresFailure = false): void {
    const { name, status, durationMs, error } = step;
    const maySleep = name.includes('.beforeApplicationShutdown') && durationMs >= MIN_SLEEP_MS;
    if (maySleep && this.wasListening) {
      this.log.warnOnce(
        `${oneLine(name)} took ${formatMs(durationMs)}, after the server had stopped taking requests. ` +
          "If it sleeps for the load balancer, remove that sleep: ShutdownModule's readinessDelay replaces it.",
        'sleep-after-close',
      );
    }
    if (status === 'ok' || ++this.#failures > MAX_FAILURES_LOGGED) return;
    const message = describeFailure(step);
    if (status === 'timed-out' && ignoresFailure) this.log.warn(message);
    else this.log.failure(message, status === 'failed' ? error : undefined);
  }

  /**
   * Logs the phases, the findings and the summary. The phases are logged only at the end: if the logger sends
   * its lines somewhere, a line between two phases would be more work to wait for.
   */
  end(report: ShutdownReport, exitCode: number | undefined, terminationLog: string | false): void {
    const { log } = this;
    if (this.#heldBackLine && report.clean) return;
    log.flush();
    try {
      if (terminationLog) writeTerminationLog(terminationLog, report);
    } catch (error) {
      log.warn(`The termination log was not written: ${messageOf(error)}`);
    }
    // After a failed start-up, the caller prints the error, and the summary would only repeat it.
    const hasTrouble = failuresOf(report).length + report.work.length > 0;
    if (this.#heldBackLine && !hasTrouble && report.reason.kind === 'crash') return;
    for (const { name, phase, startMs, durationMs } of report.steps) {
      const times = `began at ${formatMs(startMs)} and took ${formatMs(durationMs)}`;
      log.verbose(`${oneLine(name)} (${phase}) ${times}`);
    }
    if (report.lastRequestMs !== undefined)
      log.info(`The last request came ${formatMs(report.lastRequestMs)} into the shutdown`);
    for (const line of describePhases(report)) log.info(line);
    for (const { fatal, message } of workFindingsOf(report)) {
      if (fatal) log.failure(message);
      else log.warn(message);
    }
    log[report.clean ? 'info' : 'warn'](summarize(report), endFields(report, exitCode));
    // Only the summary names the calls that were cut along with a step, so print it even with
    // `logger: false`.
    if (log.isOff && report.failed && report.work.length > 0) printError(summarize(report));
  }
}
