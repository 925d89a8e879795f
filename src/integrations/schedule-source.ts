import { Phase } from '../core/phase.js';
import type { Run } from '../core/run.js';
import { SEQUENCE } from '../core/sequence.js';
import type { InFlight } from '../tracking/in-flight.js';
import type { Kit } from './integration.js';

/**
 * Adds the source of a scheduler. It is stopped only when the requests have ended, since a tick may
 * write what those have buffered. From then on no tick may start, and running ones finish.
 *
 * @param onStop Is awaited.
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
