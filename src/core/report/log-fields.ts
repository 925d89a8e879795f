// The structured fields of a shutdown's first and last log lines, for alerts to match on. Each field has the
// same type in every line, and a name that the user has chosen is never a key, because a log index would
// refuse such a line.
import { describeReason, type ShutdownReason } from '../../process/reason.js';
import { messageOf, oneLine } from '../../util/text.js';
import type { ShutdownReport } from './report.js';
import { failuresOf } from './verdict.js';

/**
 * A list has as many items as the summary's text names. Lists and texts are limited because container
 * runtimes split a line that is longer than 16 KiB.
 */
const MAX_ENTRIES = 10;
const MAX_TEXT_LENGTH = 300;

const brief = (text: string): string => oneLine(text).slice(0, MAX_TEXT_LENGTH);

export function beginFields(reason: ShutdownReason, timeoutMs: number): object {
  return { event: 'shutdown-begin', reason: brief(describeReason(reason)), timeoutMs };
}

/** @param exitCode Unset if the process lives on. */
export function endFields(report: ShutdownReport, exitCode: number | undefined): object {
  const { clean, reason, durationMs, lastRequestMs, work, handedBack, crashes, leftAtExit } =
    report;
  const list = (entries: readonly { name: string }[]): object[] =>
    entries.slice(0, MAX_ENTRIES).map((entry) => ({ ...entry, name: brief(entry.name) }));
  return {
    event: 'shutdown-end',
    clean,
    reason: brief(describeReason(reason)),
    durationMs: Math.round(durationMs),
    lastRequestMs: lastRequestMs === undefined ? null : Math.round(lastRequestMs),
    exitCode: exitCode ?? null,
    failed: list(
      failuresOf(report).map(({ name, status, error }) => ({
        name,
        status,
        error: brief(messageOf(error)),
      })),
    ),
    crashes: crashes.map(messageOf).map(brief),
    cut: list(work.filter(({ cause }) => cause === 'work-cut')),
    inDoubt: list(work.filter(({ cause }) => cause !== 'work-cut')),
    handedBack: list(handedBack),
    failedTasks: report.failedTasks,
    unansweredConnections: report.unansweredConnections,
    unansweredAddresses: list(report.unansweredAddresses),
    leftAtExit: leftAtExit ? { ...leftAtExit, heldTimers: list(leftAtExit.heldTimers) } : null,
  };
}
