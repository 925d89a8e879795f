// The messages of the findings on timers, each with its fix. timer-watch.ts decides which timers get one.
import { note, type Finding } from '../../core/report/verdict.js';
import type { Step } from '../../core/step.js';
import { formatMs, oneLine } from '../../util/text.js';
import type { RecordedTimer } from './recorder.js';

const FLUSH = '@PreDestroy({ phase: Phase.Flush })';
/** A hook that already writes the buffer must not move to Flush, where it would miss what a loop adds later. */
const IF_HARMLESS =
  'If a hook already writes what is left, or the timer does not matter, unref() it.';
const PACKAGE_FIX = 'Flush, stop or close the object of that package in a hook.';

const timerNote = (cause: string, message: string): Finding => note(cause, oneLine(message));
const times = (count: number): string => (count > 1 ? ` (×${count})` : '');

/**
 * For a repeating timer that is still set at the exit.
 *
 * @param stopFirstName Set if the class that has set the timer has an `onModuleDestroy`, which may stop the
 * timer's work with a flag.
 */
export function neverStopped(
  { place, ms, isOwn }: RecordedTimer,
  count: number,
  stopFirstName?: string,
): Finding {
  const first = stopFirstName
    ? `set stopFirst: [${stopFirstName}]`
    : 'list its provider in stopFirst';
  const fix = isOwn
    ? `If it writes a buffer that no hook writes, every deploy loses that: clear the timer and write the buffer in a ${FLUSH} hook. ` +
      `If it fetches work, clear it in onModuleDestroy and ${first}. ${IF_HARMLESS}`
    : `If it writes a buffer or fetches work, every deploy may lose some. ${PACKAGE_FIX}`;
  return timerNote(
    'timer-never-stopped',
    `Nothing clears the timer of ${place}, which repeats every ${formatMs(ms)}${times(count)}. ${fix}`,
  );
}

/** For a timer that was not seen to repeat, and had not fired at the exit. */
export function stillPending({ place, ms, isOwn }: RecordedTimer, count: number): Finding {
  const fix = isOwn
    ? `If it delays a write that no hook makes, that was lost: clear it and write at once in a ${FLUSH} hook. ${IF_HARMLESS}`
    : PACKAGE_FIX;
  return timerNote(
    'timer-pending',
    `A timer of ${formatMs(ms)} from ${place} had not fired at the exit${times(count)}. ${fix}`,
  );
}

/** For a timer that may fetch work, and is stopped only by a hook that runs after the drain. */
export function stoppedLate(
  { place, ms, isOwn }: RecordedTimer,
  { name, stopFirstName }: Step,
): Finding {
  const fix = stopFirstName
    ? `start that hook as soon as the shutdown begins: stopFirst: [${stopFirstName}]`
    : 'clear it in an onModuleDestroy, and list that provider in stopFirst';
  const writerFix = isOwn
    ? ' If it only writes a buffer, leave the hook where it is, have it write what is left, and unref() the timer.'
    : '';
  return timerNote(
    'timer-stopped-late',
    `The timer of ${place} runs every ${formatMs(ms)} until ${name}, after the drain. If it fetches work, ${fix}.${writerFix}`,
  );
}
