// How an application tells `nestjs-predestroy check` and `drill` about itself: as lines of JSON in
// a file that the command names in the environment. Without that variable nothing is written.
import { appendFileSync } from 'node:fs';
import type { PlanData } from '../engine/plan-data.js';
import type { Finding } from '../engine/verdict.js';

export const INSPECTION_FILE = 'NESTJS_PREDESTROY_INSPECTION';
/** Makes the defaults those of a pod, without making the application believe that it is in one. */
export const AS_IN_POD = 'NESTJS_PREDESTROY_AS_IN_POD';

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
  readonly stillRunning: readonly string[];
  readonly findings: readonly Finding[];
}

export type Inspection =
  | { readonly type: 'built' }
  | ({ readonly type: 'ready' } & Readiness)
  /** A check that fails during a shutdown has been asked. */
  | { readonly type: 'readiness asked' }
  | ({ readonly type: 'end' } & Ending);

export function writeInspection(file: string, app: string, inspection: Inspection): void {
  appendFileSync(file, `${JSON.stringify({ app, ...inspection })}\n`);
}
