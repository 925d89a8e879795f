import { describeReason, type ShutdownReason } from '../../process/reason.js';
import { printError } from '../../process/stdio.js';
import { groupBy } from '../../util/group-by.js';
import { formatMs, listNames, messageOf, oneLine } from '../../util/text.js';
import type { Log } from '../log.js';
import { beginFields, endFields } from './log-fields.js';
import type { ShutdownReport, StepReport } from './report.js';
import { writeTerminationLog } from './termination-log.js';
import {
  adviceOnCalls,
  describeFailure,
  describePhases,
  failuresOf,
  once,
  summarize,
  workFindingsOf,
} from './verdict.js';

/** The summary counts the rest. */
const MAX_FAILURES_LOGGED = 50;
/** No load balancer notices in less than a second. It is just under that, as a timer may fire a little early. */
const SLEEP_MS = 990;

/** Something that the shutdown is waiting for, with the names of its work if it has any. */
export interface Waiting {
  readonly name: string;
  readonly pending?: readonly string[];
  /** The time until the shutdown stops waiting for it. */
  readonly leftMs: number;
}

/** Tells the log how one shutdown begins, what it waits for, what fails, and how it ends. */
export class ShutdownLog {
  readonly #givenAdvice = new Set<string>();
  #failures = 0;
  /** Writes the first line, if that has been held back. */
  #heldBack?: () => void;

  /** @param wasListening Whether traffic was being pushed to the application at the trigger. */
  constructor(
    private readonly log: Log,
    private readonly wasListening: boolean,
  ) {}

  /** @param isQuiet Whether to log nothing, unless the shutdown takes long or something goes wrong in it. */
  begin(reason: ShutdownReason, timeout: number, isQuiet: boolean): void {
    this.#heldBack = () => {
      this.#heldBack = undefined;
      this.log.flush();
      this.log.info(
        `Shutting down (${describeReason(reason)}), within ${formatMs(timeout)}`,
        beginFields(reason, timeout),
      );
    };
    if (!isQuiet) this.#heldBack();
  }

  /**
   * Logs one line for all whose time is up in the same second.
   *
   * @param calls The undeclared work that something is waiting for.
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
      const line = `Waiting for ${listNames(names)}; ${formatMs(Math.max(group[0]!.leftMs, 0))} left`;
      const advice = group.includes(calls) ? `. ${adviceOnCalls(calls.pending)}` : '';
      this.#heldBack?.();
      this.log.info(line + once(advice, this.#givenAdvice));
    }
  }

  /** @param ignoresFailure Whether the step may fail, and leave the exit code alone. */
  stepEnded(step: StepReport, ignoresFailure = false): void {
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
    const message = describeFailure(step, this.#givenAdvice);
    if (status === 'timed-out' && ignoresFailure) this.log.warn(message);
    else this.log.failure(message, status === 'failed' ? error : undefined);
  }

  /** The phases are logged only now. A line in their midst would be more work to wait for, if the logger sends it. */
  end(report: ShutdownReport, exitCode: number | undefined, terminationLog: string | false): void {
    const { log } = this;
    if (this.#heldBack && report.clean) return;
    log.flush();
    try {
      if (terminationLog) writeTerminationLog(terminationLog, report);
    } catch (error) {
      log.warn(`The termination log was not written: ${messageOf(error)}`);
    }
    // After a failed start-up the error is its caller's to print, and the summary would only repeat it.
    const hasTrouble = failuresOf(report).length + report.work.length > 0;
    if (this.#heldBack && !hasTrouble && report.reason.kind === 'crash') return;
    for (const { name, phase, startMs, durationMs } of report.steps) {
      const times = `began at ${formatMs(startMs)} and took ${formatMs(durationMs)}`;
      log.verbose(`${oneLine(name)} (${phase}) ${times}`);
    }
    for (const line of describePhases(report)) log.info(line);
    for (const { fatal, message } of workFindingsOf(report)) {
      if (fatal) log.failure(message);
      else log.warn(message);
    }
    log[report.clean ? 'info' : 'warn'](summarize(report), endFields(report, exitCode));
    // Only the summary names the calls that were cut with a step.
    if (log.isOff && report.failed && report.work.length > 0) printError(summarize(report));
  }
}
