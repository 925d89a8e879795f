// How an application tells `nestjs-predestroy check` and `drill` about itself: as lines of JSON in
// a file that the command names in the environment. Without that variable nothing is written.
import { appendFileSync } from 'node:fs';
import type { PlanData } from '../engine/plan-data.js';
import type { Finding } from '../engine/verdict.js';

export const INSPECTION_FILE = 'NESTJS_PREDESTROY_INSPECTION';
/** Makes the defaults those of a pod, without making the application believe that it is in one. */
export const AS_IN_POD = 'NESTJS_PREDESTROY_AS_IN_POD';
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
  readonly findings: readonly Finding[];
}

/** A `ShutdownReport` as data. */
export interface Ending {
  readonly clean: boolean;
  readonly text: string;
  readonly steps: readonly string[];
  readonly stillRunning: readonly string[];
  readonly findings: readonly Finding[];
}

export type Inspection =
  | { readonly type: 'built' }
  | ({ readonly type: 'ready' } & Readiness)
  /** The timers have shown what they can. */
  | { readonly type: 'watched' }
  | { readonly type: 'begin' }
  /** What needs a look, beside the report's verdict. */
  | { readonly type: 'notes'; readonly findings: readonly Finding[] }
  | ({ readonly type: 'end' } & Ending);

export function writeInspection(file: string, app: string, inspection: Inspection): void {
  appendFileSync(file, `${JSON.stringify({ app, ...inspection })}\n`);
}
