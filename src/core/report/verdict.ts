// The one place that judges a shutdown, and puts that into words. The log, the exit code, the
// termination log, `assertClean()`, `check` and the drill only pass on what they find here.
import type { Leftovers } from '../../process/leftovers.js';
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
  type NamedWork,
  type ShutdownReport,
  type StepReport,
  type WorkCause,
} from './report.js';

export interface Finding {
  readonly cause: string;
  /** Whether it makes the shutdown, or the command that has found it, fail. */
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
};

const MORE_TIME = "raise ShutdownModule's timeout, and the grace period with it";

/** The option that leaves this work out. */
function ignoring(names: readonly string[]): string {
  const shown = [...new Set(names)].slice(0, 10).map(show);
  return `runningCalls: { ignore: [${shown.join(', ')}] }`;
}

/** The two ways to keep calls from holding a shutdown. Nothing tells which of them fits. */
export function adviceOnCalls(names: readonly string[]): string {
  return (
    "If a call goes on until an onModuleDestroy stops it, list that hook's provider in stopFirst. " +
    `If a call does not matter, set ${ignoring(names)}.`
  );
}

/** What happened to the work of these names, and its fix. */
const EXPLANATIONS: Record<WorkCause, (names: readonly string[]) => string> = {
  'work-cut': (names) =>
    `cut, as it had not ended when something that it needs was closed. If it needs longer, ${MORE_TIME}. ` +
    adviceOnCalls(names),
  'unstopped-loop': (names) =>
    'a loop that did not stop, or a call that may be its own. Make the loop a @BackgroundWorker(), ' +
    `which is told when to stop, or set ${ignoring(names)}.`,
  'open-request': (names) =>
    `an open stream or a long poll. Abort it with shutdown.stopping, or set ${ignoring(names)}.`,
  'ran-beside-hook': (names) =>
    `still running when a hook flushed or closed what it may use. ${adviceOnCalls(names)}`,
  'began-after-close': (names) =>
    'began after something that it needs had flushed or closed. Stop the timer or consumer that calls it, ' +
    `with @PreDestroy({ phase: Phase.Drain }). If it is harmless, set ${ignoring(names)}.`,
  'never-settles': () =>
    'waits for a promise or a callback that nothing can settle or call any more. Settle that promise, ' +
    'or end that response. A method can be left out with runningCalls.ignore.',
};

/** For a step that has timed out, by the limit that it has reached. No option moves a fixed one. */
const ADVICE_ON_LIMITS: Record<StepTimeoutError['limit'], string> = {
  own: ' If it needs longer, raise its own time limit.',
  deadline: ` If it needs longer, ${MORE_TIME}.`,
  fixed: '',
};

const BAR_WIDTH = 30;
const MAX_STEPS_IN_LINE = 10;

/** @param hasFailedStep The engine's word, as some steps may fail and leave the exit code alone. */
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

/** Work of these names, counted by name. */
export function countAs(cause: WorkCause, names: readonly string[]): NamedWork[] {
  return [...countEach(names)].map(([name, count]) => ({ name, cause, count }));
}

export function failuresOf({ steps }: Pick<ShutdownReport, 'steps'>): StepReport[] {
  return steps.filter(({ status }) => status !== 'ok');
}

/** Gives the advice if it is not among those `given` before, and adds it to them. */
export function once(advice: string, given: Set<string>): string {
  return given.size < given.add(advice).size ? advice : '';
}

/** @param given The advice that earlier failures have had, which is not repeated. */
export function describeFailure(report: StepReport, given = new Set<string>()): string {
  const { name, phase, status, error } = report;
  const step = `${oneLine(name)} (${phase})`;
  if (status === 'failed') return `${step} failed: ${messageOf(error)}`;
  const advice = ADVICE_ON_LIMITS[(error as StepTimeoutError).limit];
  return `${step} ${messageOf(error)}.${once(advice, given)}`;
}

/** A line for each phase, with its steps in the order of their begin. Of many, it names the slowest. */
export function describePhases(report: ShutdownReport): string[] {
  return [...groupBy(report.steps, ({ phase }) => phase)].map(([phase, all]) => {
    const slowest = all.toSorted((a, b) => b.durationMs - a.durationMs).slice(0, MAX_STEPS_IN_LINE);
    const named = all
      .filter((step) => slowest.includes(step))
      .map(({ name, durationMs }) => `${oneLine(name)} ${formatMs(durationMs)}`);
    const more = all.length > named.length ? ` and ${all.length - named.length} more` : '';
    return `${phase}: ${named.join(', ')}${more}`;
  });
}

/** One for each cause for which work is named, with the fix that fits it. */
export function workFindingsOf({ work, steps }: ShutdownReport): Finding[] {
  // A request, a job or a task that timed out takes its calls with it, and nothing tells those from
  // others. Its step's failure has told that fault, and the summary names all that was cut.
  const isCutTold = steps.some(
    ({ status, error }) => status === 'timed-out' && (error as StepTimeoutError).pending.length > 0,
  );
  return WORK_CAUSES.flatMap((cause) => {
    const some = work.filter((one) => one.cause === cause);
    if (some.length === 0 || (cause === 'work-cut' && isCutTold)) return [];
    const explanation = EXPLANATIONS[cause](some.map(({ name }) => name));
    return { cause, fatal: cause === 'work-cut', message: `${listWork(some)}: ${explanation}` };
  });
}

/** All that keeps a shutdown from being clean. One of them is fatal exactly if it has failed. */
export function findingsOf(report: ShutdownReport): Finding[] {
  const givenAdvice = new Set<string>();
  return [
    ...report.crashes.map((error) =>
      failure('crashed', `The application crashed: ${messageOf(error)}`),
    ),
    ...failuresOf(report).map((step) => ({
      cause: 'work-cut',
      fatal: report.failed,
      message: describeFailure(step, givenAdvice),
    })),
    ...workFindingsOf(report),
  ];
}

/** One line: how it ended, and all that did not end well. */
export function summarize(report: ShutdownReport): string {
  const { reason, durationMs, steps, clean, work, handedBack, crashes, leftAtExit } = report;
  const unanswered = report.unansweredConnections;
  const failures = failuresOf(report).map(({ name }) => name);
  const part = (heading: string, list: string): string[] => (list ? [`${heading}: ${list}`] : []);
  const headings = [...new Set(Object.values(HEADINGS))];
  // The reason names the crash that has begun the shutdown.
  const later = crashes.filter((error) => reason.kind !== 'crash' || error !== reason.error);
  const outcome = [
    failures.length > 0
      ? `${failures.length} of ${steps.length} steps failed or timed out: ${listNames(failures)}`
      : counted(steps.length, 'step') + (clean ? ', all clean' : ''),
    ...part('crashed', listNames(later.map(messageOf), 3)),
    ...headings.flatMap((heading) =>
      part(heading, listWork(work.filter(({ cause }) => HEADINGS[cause] === heading))),
    ),
    ...part('handed back', listWork(handedBack)),
    ...part('no answer', unanswered > 0 ? counted(unanswered, 'connection') : ''),
    ...part('left at the exit', leftAtExit ? listLeftovers(leftAtExit) : ''),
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

function listLeftovers({ timers, childProcesses, fileOperations }: Leftovers): string {
  return [
    timers > 0 && counted(timers, 'timer'),
    childProcesses > 0 && counted(childProcesses, 'child process', 'child processes'),
    fileOperations > 0 && counted(fileOperations, 'file operation'),
  ]
    .filter(Boolean)
    .join(', ');
}

function counted(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}
