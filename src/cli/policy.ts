// Applies `--strict`, `--allow` and `--expect` to the findings, and so decides whether a run has passed.
import { failure, type Finding } from '../core/report/verdict.js';
import { listNames, show } from '../util/text.js';
import type { CommonOptions } from './arguments.js';
import { noneIsFatal } from './findings.js';

export interface Judgement {
  readonly passed: boolean;
  readonly findings: readonly Finding[];
  /** The findings that `--allow` has accepted. They are not in `findings`. */
  readonly allowed: readonly Finding[];
}

/** @param steps The names of the steps of the shutdown. */
export function applyPolicy(
  { strict, allow, expect }: Pick<CommonOptions, 'strict' | 'allow' | 'expect'>,
  found: readonly Finding[],
  steps: readonly string[],
): Judgement {
  const missing = expect.filter((text) => !steps.some((step) => namesFor(step).includes(text)));
  const all = [...found, ...missing.map((text) => missingStep(text, steps))];
  // A failure is accepted only by its exact cause. Otherwise `--allow Mail.send`, meant for a note on a timer
  // of that class, would also hide that a call of that class was cut.
  const isAllowed = ({ cause, fatal, message }: Finding): boolean =>
    allow.some((text) => text === cause || (!fatal && message.includes(text)));
  const findings = all.filter((finding) => !isAllowed(finding));
  const passed = strict ? findings.length === 0 : noneIsFatal(findings);
  return { passed, findings, allowed: all.filter(isAllowed) };
}

/**
 * The names by which `--expect` can ask for a step. The step `pg-boss mail, sms` also matches `pg-boss`,
 * `sms` and `pg-boss sms`, but the step `bullmq mail events` does not match `mail`.
 */
function namesFor(step: string): string[] {
  const [kind, ...words] = step.split(' ');
  const queues = words.join(' ').split(', ');
  return [step, kind!, ...queues.flatMap((queue) => [queue, `${kind} ${queue}`])];
}

function missingStep(text: string, steps: readonly string[]): Finding {
  const others = steps.length > 0 ? ` Its steps are ${listNames(new Set(steps), 20)}.` : '';
  const message = `The shutdown has no step ${show(text)}. If that is a consumer, it was not found: drain it with ShutdownService.addSource().${others}`;
  return failure('step-missing', message);
}
