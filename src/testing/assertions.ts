import { fail } from 'node:assert';
import { workFindingsOf } from '../core/report/verdict.js';
import type { ShutdownReport, StepReport } from '../index.js';
import { show } from '../util/text.js';

/** Throws unless the report's summary says "all clean". The error has the timeline and the suggested fixes. */
export function assertClean(report: ShutdownReport): void {
  if (report.clean) return;
  const fixes = workFindingsOf(report).map(({ message }) => message);
  fail(['Expected a clean shutdown.', report, ...fixes].join('\n'));
}

/** Throws unless each of these steps ran, and ended before the next began. The error has the timeline. */
export function assertOrder(report: ShutdownReport, names: readonly string[]): void {
  const stepsNamed = (name: string): StepReport[] => {
    const steps = report.steps.filter((step) => step.name === name);
    return steps.length > 0 ? steps : fail(`No step is named ${show(name)}.\n${report}`);
  };
  names.map(stepsNamed).forEach((later, index, all) => {
    const earlier = all[index - 1] ?? [];
    const beginsAt = Math.min(...later.map(({ startMs }) => startMs));
    if (earlier.every(({ startMs, durationMs }) => startMs + durationMs <= beginsAt)) return;
    fail(
      `Expected ${show(names[index - 1])} to end before ${show(names[index])} begins.\n${report}`,
    );
  });
}
