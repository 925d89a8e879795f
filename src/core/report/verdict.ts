// The one place that decides whether a shutdown was clean or has failed, and puts that into words. The log,
// the exit code, the termination log, `assertClean()`, `check` and the drill only pass on what they find
// here.
import { describeReason } from '../../process/reason.js';
import { groupBy } from '../../util/group-by.js';
import {
  countEach,
  formatMs,
  listCounts,
  listNames,
  messageOf,
  oneLine,
  show,
} from '../../util/text.js';
import type { StepTimeoutError } from '../errors.js';
import {
  WORK_CAUSES,
  type CountedWork,
  type ShutdownReport,
  type StepReport,
  type WorkCause,
} from './report.js';
import { isRoutine } from './routine-steps.js';

/** A problem to tell the user about. `cause` names its kind. */
export interface Finding {
  readonly cause: string;
  /** Whether the finding fails the shutdown, or the command that has found it. */
  readonly fatal: boolean;
  readonly message: string;
}

export const failure = (cause: string, message: string): Finding => ({
  cause,
  fatal: true,
  message,
});
/** A finding that needs a look, and fails nothing. */
export const note = (cause: string, message: string): Finding => ({ cause, fatal: false, message });

/** What the summary calls each cause. */
const HEADINGS: Record<WorkCause, string> = {
  'work-cut': 'cut',
  'unstopped-loop': 'not stopped',
  'open-request': 'not stopped',
  'ran-beside-hook': 'may have been cut',
  'began-after-close': 'may have been cut',
  'never-settles': 'can never end',
  'still-arriving': 'still arriving',
};

/** The text of the option that makes a shutdown ignore the work with these names. */
function ignoreOption(names: readonly string[]): string {
  const shown = [...new Set(names)].slice(0, 10).map(show);
  return `runningCalls: { ignore: [${shown.join(', ')}] }`;
}

/**
 * For each cause: what happened to the work with these names. A remedy follows only where the cause is known.
 * Work that was cut may have been slow or may have hung, and no option helps with both.
 */
const EXPLANATIONS: Record<WorkCause, (names: readonly string[]) => string> = {
  'work-cut': () => 'cut, as it had not ended when something that it needs was closed.',
  'unstopped-loop': (names) =>
    'a loop that did not stop, or a call that such a loop may have made. Make the loop a @BackgroundWorker(), ' +
    `which is told when to stop, or set ${ignoreOption(names)}.`,
  'open-request': (names) =>
    `an open stream or a long poll. Abort it with shutdown.stopping, or set ${ignoreOption(names)}.`,
  'ran-beside-hook': () => 'still running when a hook began that may flush or close what it uses.',
  'began-after-close': () => 'began after a hook that may have flushed or closed what it uses.',
  'never-settles': () =>
    'waits for a promise or a callback that nothing can settle or call any more. Settle that promise, ' +
    'or end that response. A method can be left out with runningCalls.ignore.',
  'still-arriving': () =>
    'requests were still arriving when the servers had to close, so later ones may have been refused. Raise ' +
    'timeout, of which half is for serving, and the grace period with it. If this is a health check, set readinessPath.',
};

const BAR_WIDTH = 30;
const MAX_STEPS_IN_LINE = 10;
/** A step can seem to take nearly this long because of a late timer, or of the steps beside it. */
const SLOW_MS = 50;

/**
 * @param hasFailedStep Whether a step has failed the shutdown. Only the engine knows, because some steps may
 * fail and leave the exit code alone.
 */
export function createReport(
  facts: Omit<ShutdownReport, 'clean' | 'failed'>,
  hasFailedStep: boolean,
): ShutdownReport {
  const { reason, ...rest } = facts;
  const { work, crashes } = facts;
  const failed =
    hasFailedStep || crashes.length > 0 || work.some(({ cause }) => cause === 'work-cut');
  const clean = !failed && work.length === 0 && failuresOf(facts).length === 0;
  const report = { reason, clean, failed, ...rest };
  return Object.defineProperty(report, 'toString', { value: () => timeline(report) });
}

/** Counts how often each name occurs. */
export function countWork(names: readonly string[]): CountedWork[] {
  return [...countEach(names)].map(([name, count]) => ({ name, count }));
}

export function failuresOf({ steps }: Pick<ShutdownReport, 'steps'>): StepReport[] {
  return steps.filter(({ status }) => status !== 'ok');
}

export function describeFailure({ name, phase, status, error }: StepReport): string {
  const step = `${oneLine(name)} (${phase})`;
  return status === 'failed'
    ? `${step} failed: ${messageOf(error)}`
    : `${step} ${messageOf(error)}.`;
}

/**
 * A line for each phase, with its steps in the order in which they began. Routine steps that were brief are left
 * out. Of too many steps, the line names the slow ones and then the last, since a database closes last.
 */
export function describePhases({ steps }: ShutdownReport): string[] {
  const slowMs = ({ durationMs }: StepReport): number => (durationMs < SLOW_MS ? 0 : durationMs);
  const notable = steps.filter((step) => slowMs(step) > 0 || !isRoutine(step));
  return [...groupBy(notable, ({ phase }) => phase)].map(([phase, all]) => {
    const shown = all.toSorted((a, b) => slowMs(a) - slowMs(b)).slice(-MAX_STEPS_IN_LINE);
    const named = all
      .filter((step) => shown.includes(step))
      .map(({ name, durationMs }) => `${oneLine(name)} ${formatMs(durationMs)}`);
    const more = all.length > named.length ? ` and ${all.length - named.length} more` : '';
    return `${phase}: ${named.join(', ')}${more}`;
  });
}

/** One finding for each cause in the report's `work`, and one for its `stopFirst`. */
export function workFindingsOf({ work, steps, stopFirst }: ShutdownReport): Finding[] {
  // When a request, a job or a task times out, its calls are cut with it, and cannot be told from other
  // calls. The step's failure has already reported that fault, and the summary names all that was cut, so
  // `work-cut` gets no finding of its own then.
  const isCutReported = steps.some(
    ({ status, error }) => status === 'timed-out' && (error as StepTimeoutError).pending.length > 0,
  );
  // The calls of a start-up that has not ended are treated as loops, but the advice for a loop does not fit them.
  const wasStarting = failuresOf({ steps }).some(({ name }) => name === 'start-up');
  const findings = WORK_CAUSES.flatMap((cause) => {
    const some = work.filter((one) => one.cause === cause);
    if (some.length === 0 || (cause === 'work-cut' && isCutReported)) return [];
    if (cause === 'unstopped-loop' && wasStarting) return [];
    const explanation = EXPLANATIONS[cause](some.map(({ name }) => name));
    return { cause, fatal: cause === 'work-cut', message: `${listWork(some)}: ${explanation}` };
  });
  return stopFirst ? [...findings, stopFirstFinding(stopFirst)] : findings;
}

function stopFirstFinding({ providers, savesMs }: Required<ShutdownReport>['stopFirst']): Finding {
  const names = oneLine(providers.join(', '));
  const saving = savesMs > 0 ? `, which would save up to ${formatMs(savesMs)}` : '';
  return note(
    'stopped-by-hook',
    `Work ended only after a shutdown hook of ${names}. If that hook closes nothing that other work uses, ` +
      `start it at once with stopFirst: [${names}]${saving}.`,
  );
}

/**
 * Everything that keeps a shutdown from being clean. There is a fatal finding if and only if the shutdown has
 * failed.
 */
export function findingsOf(report: ShutdownReport): Finding[] {
  return [
    ...report.crashes.map((error) =>
      failure('crashed', `The application crashed: ${messageOf(error)}`),
    ),
    ...failuresOf(report).map((step) => ({
      cause: 'work-cut',
      fatal: report.failed,
      message: describeFailure(step),
    })),
    ...workFindingsOf(report),
  ];
}

/** The summary line: how the shutdown ended, and everything that did not end well. */
export function summarize(report: ShutdownReport): string {
  const { reason, durationMs, steps, clean, work, handedBack, crashes, leftAtExit } = report;
  const { failedTasks, unansweredAddresses } = report;
  const failures = failuresOf(report).map(({ name }) => name);
  const part = (heading: string, list: string): string[] => (list ? [`${heading}: ${list}`] : []);
  const headings = [...new Set(Object.values(HEADINGS))];
  // The crash that has begun the shutdown is left out, because the reason names it already.
  const later = crashes.filter((error) => reason.kind !== 'crash' || error !== reason.error);
  const outcome = [
    failures.length > 0
      ? `${failures.length} of ${steps.length} steps failed or timed out: ${listNames(failures)}`
      : counted(steps.length, 'step') + (clean ? ', all clean' : ''),
    ...part('crashed', listNames(later.map(messageOf), 3)),
    ...headings.flatMap((heading) =>
      part(heading, listWork(work.filter(({ cause }) => HEADINGS[cause] === heading))),
    ),
    ...part('failed', failedTasks > 0 ? counted(failedTasks, 'task') : ''),
    ...part('handed back', listWork(handedBack)),
    ...part('no answer', listWork(unansweredAddresses)),
    ...part('left at the exit', listWork(leftAtExit?.heldTimers ?? [])),
  ].join('; ');
  return `Shutdown (${describeReason(reason)}) took ${formatMs(durationMs)}; ${outcome}`;
}

function timeline(report: ShutdownReport): string {
  const column = (ms: number): number => (ms / (report.durationMs || 1)) * BAR_WIDTH;
  const rows = report.steps.map(({ name, phase, status, startMs, durationMs, error }) => {
    const from = Math.min(Math.floor(column(startMs)), BAR_WIDTH - 1);
    const length = Math.min(Math.round(column(durationMs)), BAR_WIDTH - from);
    const bar = (' '.repeat(from) + ('█'.repeat(length) || '▏')).padEnd(BAR_WIDTH);
    const outcome = status === 'ok' ? '' : `  ${status.toUpperCase()}: ${messageOf(error)}`;
    return `${phase.padEnd(8)} |${bar}| ${formatMs(durationMs).padStart(7)}  ${oneLine(name)}${outcome}`;
  });
  return [summarize(report), ...rows].join('\n');
}

function listWork(work: readonly CountedWork[]): string {
  return listCounts(work.map(({ name, count }) => [name, count]));
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
