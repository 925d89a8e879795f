/** The phases of a shutdown, in the order in which they run. */
export enum Phase {
  /** Readiness is down, and queues and schedules stop fetching. Requests are still served. */
  Announce = 'announce',
  /** Listeners close. Requests, messages and jobs that were accepted finish. */
  Intake = 'intake',
  /** Workers stop. Executors and tracked work run until all are idle together. */
  Drain = 'drain',
  /** Buffers are written while everything is still open. */
  Flush = 'flush',
  /** Databases and clients close. The default for hooks. */
  Close = 'close',
  /** After the last `onApplicationShutdown`: logs and telemetry. */
  Final = 'final',
}

export const PHASES: readonly Phase[] = Object.values(Phase);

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
