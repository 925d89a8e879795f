import type { ShutdownReason } from '../../process/reason.js';
import type { Phase } from '../phase.js';
import type { ShutdownReport, StepReport } from './report.js';

/** An event for the start or the end of the whole shutdown, of a phase, or of a step. */
export type ShutdownEvent =
  | { readonly type: 'begin'; readonly reason: ShutdownReason }
  | { readonly type: 'phase-begin'; readonly phase: Phase }
  | { readonly type: 'step-begin'; readonly phase: Phase; readonly name: string }
  | ({ readonly type: 'step-end' } & StepReport)
  | { readonly type: 'phase-end'; readonly phase: Phase; readonly durationMs: number }
  | { readonly type: 'end'; readonly report: ShutdownReport };
