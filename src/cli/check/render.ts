import { isRoutine } from '../../core/report/routine-steps.js';
import { countEach, listCounts, listNames, oneLine } from '../../util/text.js';
import { findUncleanExit, renderFindings, renderOutput, renderVerdict } from '../findings.js';
import type { CheckOptions } from './check-options.js';
import type { CheckResult } from './check.js';
import type { Pod } from './pod.js';

/** With the summary and the verdict, a plan of this length fits a terminal of 24 lines. */
const MAX_PLAN_LINES = 18;
const NO_COMMAND = "\nThe container has no command, and the image's own was not checked.";

/** The plan, the summary of the shutdown and the verdict. */
export function renderCheck(result: CheckResult, { verbose }: CheckOptions): string {
  const { passed, pod, report, findings, allowed } = result;
  const failures = findings.filter(({ fatal }) => fatal).length;
  const strictness = !passed && failures === 0 ? ', which --strict does not accept' : '';
  const verdict =
    findings.length === 0
      ? `Nothing ${allowed.length > 0 ? 'else ' : ''}needs a look.`
      : `${failures} to fix, ${findings.length - failures} to look at${strictness}.`;
  const timers = [...countEach(report?.timersLeft ?? [])].map(
    (timer) => `  ${listCounts([timer])}`,
  );
  const timerLines = verbose && timers.length > 0 ? ['Timers left at the exit:', ...timers] : [];
  const parts = [
    pod && renderPod(pod),
    verbose ? result.planText : renderBriefPlan(result),
    report && [report.text.split('\n')[0], ...timerLines].join('\n'),
    [renderVerdict(passed, verdict), ...renderFindings(findings, allowed)].join('\n'),
  ];
  // The command's output is shown only if its shutdown gave no report or an unclean exit. The output cannot
  // explain a fault of the manifest.
  const hasEndedWell = report && findUncleanExit(result.exit, result.signal).length === 0;
  return parts.filter(Boolean).join('\n\n') + (hasEndedWell ? '' : renderOutput(result.output));
}

function renderPod(pod: Pod): string {
  const { container, workload, platform, grace, env, unreadConfigMaps, hasCommand } = pod;
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return (
    oneLine(
      `As in container ${container} of ${workload} on ${platform}: a grace period of ${grace} s` +
        (variables.length > 0 ? `, and ${variables.join(' ')}` : '') +
        unreadConfigMaps.map((name) => `; without the ConfigMap ${name}`).join(''),
    ) + (hasCommand ? '' : NO_COMMAND)
  );
}

/** The whole plan if it is short, and otherwise one line for each phase, without the routine steps. */
function renderBriefPlan({ plan, planText }: CheckResult): string {
  const lines = planText.split('\n');
  if (lines.length <= MAX_PLAN_LINES) return planText;
  const phases = plan.phases.map(({ phase, steps }) => {
    const names = steps.filter((step) => !isRoutine(step)).map(({ name }) => name);
    return `${phase}: ${listNames(names, Infinity) || 'no steps'}`;
  });
  return [lines[0], ...phases, '--verbose shows the whole plan.'].join('\n');
}
