import { Phase } from '../core/phase.js';
import type { Run } from '../core/run.js';
import { SEQUENCE } from '../core/sequence.js';
import type { InFlight } from '../tracking/in-flight.js';
import type { Kit } from './integration.js';

/**
 * Adds the source for a scheduler. The source stops only when the requests have ended, since a scheduled job
 * may write out what requests have buffered. Once `isStopped()` is true, the caller must let no tick start.
 * Running ticks finish.
 *
 * @param onStop Is called when the source stops, and is awaited.
 */
export function addSchedule(
  kit: Kit,
  name: string,
  onStop?: () => unknown,
): { work: InFlight; isStopped(): boolean } {
  let stopped: Run | undefined;
  const { work } = kit.addSource({
    name,
    phase: Phase.Intake,
    place: SEQUENCE.schedules,
    isListening: () => false,
    stop: () => ((stopped = kit.host.currentRun()), onStop?.()),
  });
  return { work, isStopped: () => stopped === kit.host.currentRun() };
}
