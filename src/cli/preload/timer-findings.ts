// What `check` and the drill say of a timer, with the fix.
import { note, type Finding } from '../../core/report/verdict.js';
import type { Step } from '../../core/step.js';
import { formatMs, oneLine } from '../../util/text.js';
import type { RecordedTimer } from './recorder.js';

const FLUSH = '@PreDestroy({ phase: Phase.Flush })';
/** A hook that already writes must stay where it is: in Flush it would miss what a loop adds later. */
const IF_HARMLESS =
  'If a hook already writes what is left, or the timer does not matter, unref() it.';
const OF_PACKAGE = 'Flush, stop or close the object of that package in a hook.';

const timerNote = (cause: string, message: string): Finding => note(cause, oneLine(message));
const times = (count: number): string => (count > 1 ? ` (×${count})` : '');

/** @param stopFirstName Set if its class has an `onModuleDestroy`, which may set a flag. */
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
    : `If it writes a buffer or fetches work, every deploy may lose some. ${OF_PACKAGE}`;
  return timerNote(
    'timer-never-stopped',
    `Nothing clears the timer of ${place}, which repeats every ${formatMs(ms)}${times(count)}. ${fix}`,
  );
}

export function stillPending({ place, ms, isOwn }: RecordedTimer, count: number): Finding {
  const fix = isOwn
    ? `If it delays a write that no hook makes, that was lost: clear it and write at once in a ${FLUSH} hook. ${IF_HARMLESS}`
    : OF_PACKAGE;
  return timerNote(
    'timer-pending',
    `A timer of ${formatMs(ms)} from ${place} had not fired at the exit${times(count)}. ${fix}`,
  );
}

export function stoppedLate(
  { place, ms, isOwn }: RecordedTimer,
  { name, stopFirstName }: Step,
): Finding {
  const fix = stopFirstName
    ? `start that hook at the trigger: stopFirst: [${stopFirstName}]`
    : 'stop it at the trigger: in an onModuleDestroy, whose provider you list in stopFirst';
  const ofWriter = isOwn
    ? ' If it only writes a buffer, leave the hook where it is, have it write what is left, and unref() the timer.'
    : '';
  return timerNote(
    'timer-stopped-late',
    `The timer of ${place} runs every ${formatMs(ms)} until ${name}, after the drain. If it fetches work, ${fix}.${ofWriter}`,
  );
}
