// How an application tells `nestjs-predestroy check` and `drill` about itself: as lines of JSON in
// a file that the command names in the environment. Without that variable nothing is written.
import type { PlanData } from '../core/plan/plan-data.js';
import type { Finding } from '../core/report/verdict.js';

export const INSPECTION_FILE = 'NESTJS_PREDESTROY_INSPECTION';
/** Set by `check`, which sends no traffic and waits for the first ticks of timers. */
export const IS_CHECK = 'NESTJS_PREDESTROY_CHECK';
/** How long it waits for them at most. Hand-written pollers are quicker, and drivers' heartbeats slower. */
export const WATCH_MS = 5000;

export interface Readiness {
  readonly plan: PlanData;
  readonly planText: string;
  /** Whether traffic is pushed to the application. */
  readonly isListening: boolean;
  /** Where its HTTP servers can be reached over loopback. */
  readonly origins: readonly string[];
  readonly probePort?: number;
  /** Whether it has the option `restartOn`, and so may shut down in a pod that is not being deleted. */
  readonly restarts: boolean;
}

/** A `ShutdownReport` as data, with what only `check` and the drill find out. */
export interface Ending {
  readonly clean: boolean;
  readonly text: string;
  readonly steps: readonly string[];
  readonly stillRunning: readonly string[];
  /** The requests, jobs and calls that were running as it began. */
  readonly runningAtSignal: readonly string[];
  /** The timers that its summary counts as left at the exit, each with its place in the code. */
  readonly timersLeft: readonly string[];
  /** Those of the report, the log's warnings, and those on other listeners and on timers. */
  readonly findings: readonly Finding[];
}

export type Inspection =
  | { readonly type: 'built' }
  | ({ readonly type: 'ready' } & Readiness)
  /** Timer observation has finished. */
  | { readonly type: 'watched' }
  | { readonly type: 'begin' }
  | ({ readonly type: 'end' } & Ending);
