// What `check` and the drill share in judging an exit, and in printing findings and the command's output.
import { stripVTControlCharacters, styleText } from 'node:util';
import { failure, type Finding } from '../core/report/verdict.js';
import { exitCodeForSignal } from '../process/exit.js';
import { oneLine } from '../util/text.js';
import { describeExit, type ExitStatus } from './service-process.js';

const OUTPUT_LINES = 20;

export const START_DIRECTLY =
  'Start the server directly, as in `node dist/main.js`: a shell, also that of `npm start`, may not pass the signal on.';

export const noneIsFatal = (findings: readonly Finding[]): boolean =>
  !findings.some(({ fatal }) => fatal);

/**
 * Checks the exit status of a process that was sent `signal`. The application's own report cannot show a
 * failure that comes after its summary.
 */
export function findUncleanExit(exit: ExitStatus, signal = 'SIGTERM'): Finding[] {
  if (exit.code === 0 || exit.code === exitCodeForSignal(signal) || exit.signal === signal)
    return [];
  const message = `The process ${describeExit(exit)}, which means that its shutdown failed.`;
  return [failure('unclean-exit', message)];
}

/** `styleText` leaves colour out under `NO_COLOR` and off a terminal. */
export function renderVerdict(passed: boolean, text: string): string {
  return `${passed ? styleText('green', 'PASS') : styleText('red', 'FAIL')}  ${text}`;
}

/** One line for each finding: first the failures, then the notes, then those that `--allow` has accepted. */
export function renderFindings(
  findings: readonly Finding[],
  allowed: readonly Finding[],
): string[] {
  const labelOf = ({ cause, fatal }: Finding): string =>
    fatal
      ? styleText('red', 'Cause:')
      : styleText('yellow', cause.endsWith('-unknown') ? 'Unknown:' : 'Note:');
  const sorted = findings.toSorted((a, b) => Number(b.fatal) - Number(a.fatal));
  return [
    ...sorted.map((finding) => `${labelOf(finding)} ${finding.message} [${finding.cause}]`),
    ...allowed.map(({ message }) => styleText('dim', `Allowed: ${message.split('. ', 1)[0]}.`)),
  ];
}

/** The last lines that a command printed, as plain text. */
export function renderOutput(output = '', whose = "the command's"): string {
  if (output.trim() === '') return '';
  const lines = stripVTControlCharacters(output).trimEnd().split(/\r?\n/).slice(-OUTPUT_LINES);
  return [
    `\n\nThe end of ${whose} output:`,
    ...lines.map((line) => `  | ${oneLine(line.replaceAll('\t', '  '))}`),
  ].join('\n');
}
