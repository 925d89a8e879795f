import { Phase } from '../core/phase.js';
import type { AppRun } from '../core/app-run.js';
import { SEQUENCE } from '../core/sequence.js';
import type { InFlight } from '../tracking/in-flight.js';
import type { Kit } from './integration.js';

export interface Schedule {
  readonly work: InFlight;
  /**
   * Calls `tick` if a tick may start, and returns its result.
   *
   * @param provider The provider whose tick it is, if that is known.
   */
  runTick<T>(provider: object | undefined, tick: () => T): T | undefined;
}

/**
 * Adds the source for a scheduler. The source stops only when the requests have ended, since a scheduled job
 * may write out what requests have buffered. Running ticks finish. After that, a tick starts only while a hook
 * may be waiting for it, as for a queue to be emptied. Such a tick is that hook's work.
 *
 * @param onStop Is called when the source stops, and is awaited.
 */
export function addSchedule(kit: Kit, name: string, onStop?: () => unknown): Schedule {
  let stopped: AppRun | undefined;
  const { work } = kit.addSource({
    name,
    phase: Phase.Intake,
    place: SEQUENCE.schedules,
    isListening: () => false,
    stop: () => ((stopped = kit.host.currentRun()), onStop?.()),
  });
  const runTick: Schedule['runTick'] = (provider, tick) =>
    stopped === kit.host.currentRun()
      ? stopped.shutdown!.waits.originAwaiting(provider)?.run(tick)
      : tick();
  return { work, runTick };
}
