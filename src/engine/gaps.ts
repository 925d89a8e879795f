import type { StepReport } from './report.js';

type Span = Pick<StepReport, 'startMs' | 'durationMs'>;

/** A shorter time between two steps is usual: a late timer, a line in the log, or the 20 ms until calls are seen to have ended. */
export const MIN_GAP_MS = 50;

const endOf = ({ startMs, durationMs }: Span): number => startMs + durationMs;

/** The times until `endMs` in which none of these steps ran. They must be in the order of their begin. */
export function gapsBetween(steps: readonly Span[], endMs: number): Span[] {
  const gaps: Span[] = [];
  let coveredUntil = 0;
  for (const step of [...steps, { startMs: endMs, durationMs: 0 }]) {
    const durationMs = step.startMs - coveredUntil;
    if (durationMs >= MIN_GAP_MS) gaps.push({ startMs: coveredUntil, durationMs });
    coveredUntil = Math.max(coveredUntil, endOf(step));
  }
  return gaps;
}

/** The steps, and among them each of `waits` that explains a gap. Of several that run together, the longest does. */
export function withGapsFilled(
  steps: readonly StepReport[],
  waits: readonly StepReport[],
  endMs: number,
): StepReport[] {
  const filled = [...steps];
  let gaps = gapsBetween(filled, endMs);
  for (const wait of waits.toSorted((a, b) => b.durationMs - a.durationMs)) {
    const overlap = (gap: Span): number =>
      Math.min(endOf(gap), endOf(wait)) - Math.max(gap.startMs, wait.startMs);
    if (!gaps.some((gap) => overlap(gap) >= MIN_GAP_MS)) continue;
    filled.splice(filled.findLastIndex(({ startMs }) => startMs <= wait.startMs) + 1, 0, wait);
    gaps = gapsBetween(filled, endMs);
  }
  return filled;
}
