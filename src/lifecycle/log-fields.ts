// The first and the last line of a shutdown, as data for a log that is alerted on. Each field keeps
// its type in every line, and a user's name is never a key: a log index would refuse the line.
import { describeReason, type ShutdownReason } from '../engine/reason.js';
import type { ShutdownReport } from '../engine/report.js';
import { failuresOf } from '../engine/verdict.js';
import { messageOf, oneLine } from '../util/text.js';

/** As many as the summary's text names. Container runtimes split a line that is longer than 16 KiB. */
const MAX_ENTRIES = 10;
const MAX_ERROR_LENGTH = 300;

export function beginFields(reason: ShutdownReason, timeoutMs: number): object {
  return { event: 'shutdown-begin', reason: describeReason(reason), timeoutMs };
}

/** @param exitCode Unset if the process lives on. */
export function endFields(report: ShutdownReport, exitCode: number | undefined): object {
  const { clean, reason, durationMs, work, handedBack, crashes, leftAtExit } = report;
  const brief = (error: unknown): string => messageOf(error).slice(0, MAX_ERROR_LENGTH);
  const list = (entries: readonly { name: string }[]): object[] =>
    entries.slice(0, MAX_ENTRIES).map((entry) => ({ ...entry, name: oneLine(entry.name) }));
  return {
    event: 'shutdown-end',
    clean,
    reason: describeReason(reason),
    durationMs: Math.round(durationMs),
    exitCode: exitCode ?? null,
    failed: list(
      failuresOf(report).map(({ name, status, error }) => ({ name, status, error: brief(error) })),
    ),
    crashes: crashes.map(brief),
    cut: list(work.filter(({ cause }) => cause === 'work-cut')),
    inDoubt: list(work.filter(({ cause }) => cause !== 'work-cut')),
    handedBack: list(handedBack),
    leftAtExit: leftAtExit ?? null,
  };
}
