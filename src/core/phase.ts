/** The phases of a shutdown, in the order in which they run. */
export enum Phase {
  /** Readiness fails, and queue consumers stop fetching. Requests are still served. */
  Announce = 'announce',
  /** Servers stop accepting connections. Accepted requests and jobs finish, and then schedules stop. */
  Intake = 'intake',
  /** Background workers stop. Executors, tracked work and running calls go on until all are idle. */
  Drain = 'drain',
  /** Buffers are written while everything is still open. */
  Flush = 'flush',
  /** Databases and clients close. The default for hooks. */
  Close = 'close',
  /** The last logs and telemetry are sent, after all `onApplicationShutdown` hooks. */
  Final = 'final',
}

export const PHASES: readonly Phase[] = Object.values(Phase);

export function isBefore(phase: Phase, other: Phase): boolean {
  return PHASES.indexOf(phase) < PHASES.indexOf(other);
}

/** Whether providers close in this phase. */
export function isClosing(phase: Phase): boolean {
  return phase === Phase.Close || phase === Phase.Final;
}

/**
 * The phase in which a source's work is awaited, given the phase in which the source stops. A queue stops
 * fetching in Announce, which is brief. Its running jobs are awaited in Intake, where they get as much time
 * as HTTP requests do.
 */
export function awaitedIn(stopsIn: Phase): Phase {
  return stopsIn === Phase.Announce ? Phase.Intake : stopsIn;
}
