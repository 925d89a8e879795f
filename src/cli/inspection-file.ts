// The messages from an application to `nestjs-predestroy check` or `drill`. They are lines of JSON in a file
// that the CLI names in an environment variable. preload/inspector.ts writes them, and inspection-reader.ts
// reads them. An application that the CLI has not started writes nothing.
import type { PlanData } from '../core/plan/plan-data.js';
import type { Finding } from '../core/report/verdict.js';

export const INSPECTION_FILE = 'NESTJS_PREDESTROY_INSPECTION';
/** Set by `check`, which sends no traffic and waits for the first ticks of timers. */
export const IS_CHECK = 'NESTJS_PREDESTROY_CHECK';
/**
 * How long `check` waits for those first ticks at most. Hand-written pollers tick more often than this, and
 * drivers' heartbeats less often.
 */
export const WATCH_MS = 5000;

/** What the application reports once it has started. */
export interface ReadyInfo {
  readonly plan: PlanData;
  readonly planText: string;
  /** Whether traffic is pushed to the application. */
  readonly isListening: boolean;
  /** The origins at which the application's HTTP servers can be reached over loopback. */
  readonly origins: readonly string[];
  /** The same for all servers of the process, such as one for metrics. Bun does not tell of them. */
  readonly allOrigins: readonly string[];
  readonly probePort?: number;
  /** The signals for which the process has a listener. */
  readonly signals: readonly string[];
  /**
   * Whether the application has the option `restartOn`, and so may shut down in a pod that is not being
   * deleted.
   */
  readonly restarts: boolean;
}

/** A `ShutdownReport` as data, with what only `check` and the drill find out. */
export interface ReportData {
  readonly clean: boolean;
  readonly text: string;
  readonly steps: readonly string[];
  readonly stillRunning: readonly string[];
  /** The requests, jobs and calls that were running when the shutdown began. */
  readonly runningAtSignal: readonly string[];
  /** The timers that the summary counts as left at the exit, each with its place in the code. */
  readonly timersLeft: readonly string[];
  /** The report's findings, the log's warnings, and the findings on other process listeners and on timers. */
  readonly findings: readonly Finding[];
}

export type InspectionMessage =
  | { readonly type: 'built' }
  | ({ readonly type: 'ready' } & ReadyInfo)
  /** Timer observation has finished. */
  | { readonly type: 'watched' }
  | { readonly type: 'begin' }
  | ({ readonly type: 'end' } & ReportData);
