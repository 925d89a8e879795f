import { formatMs, listNames } from '../../util/text.js';
import { noneIsFatal, renderFindings, renderOutput, renderVerdict } from '../findings.js';
import { describeExit } from '../service-process.js';
import type { DrillResult } from './verdict.js';

const MAX_REPORT_LINES = 30;
const AS_IN_POD =
  "Defaults   those of a Kubernetes pod; for another platform, give its balancer's --lag";

/** The timeline, the service's own report and the verdict. */
export function renderResult(result: DrillResult): string {
  const { requests, exit, passed, report, verification, readinessFellMs } = result;
  const timeline = result.timeline.map(
    ({ atMs, event }) =>
      `  ${`${atMs > 0 ? '+' : ''}${(atMs / 1000).toFixed(2)} s`.padStart(9)}  ${event}`,
  );
  const reportLines = report?.text.split('\n') ?? [];
  const statuses = Object.entries(result.statuses).map(([status, count]) => `${count} × ${status}`);
  const loadLines = [
    `Requests   ${requests.answered} answered, ${requests.refused} refused, ${requests.reset} reset, ${requests['5xx']} with 5xx`,
    `Answers    ${statuses.join(', ') || 'none'}`,
  ];
  const lines = [
    ...timeline,
    '',
    ...(report
      ? [...(reportLines.length > MAX_REPORT_LINES ? reportLines.slice(0, 1) : reportLines), '']
      : []),
    ...(result.isWorker
      ? [`Running    ${listNames(report?.runningAtSignal ?? []) || 'nothing seen'} at the signal`]
      : loadLines),
    ...(readinessFellMs === undefined ? [] : [renderReadiness(readinessFellMs)]),
    ...(result.isAsInPod && report ? [AS_IN_POD] : []),
    ...(verification ? [`Verify     ${describeExit(verification)}`] : []),
    `Exit       ${describeExit(exit)} after ${formatMs(exit.afterMs)}, of a grace period of ${formatMs(result.graceMs)}`,
    '',
    renderVerdict(passed, verdictOf(result)),
    ...renderFindings(result.findings, result.allowed),
  ];
  const ofCommand = noneIsFatal(result.findings) ? '' : renderOutput(result.output);
  return lines.join('\n') + renderOutput(verification?.output, "--verify's") + ofCommand;
}

const renderReadiness = (fellMs: number | null): string =>
  `Readiness  ${fellMs === null ? 'not seen to fall' : `fell after ${formatMs(fellMs)}`}`;

function verdictOf({ requests, passed, isWorker, findings, allowed }: DrillResult): string {
  const lost = requests.refused + requests.reset + requests['5xx'];
  if (lost > 0) return `${lost} of ${lost + requests.answered} requests were lost.`;
  const failures = [...findings, ...allowed].filter(({ fatal }) => fatal);
  if (failures.some(({ cause }) => cause.startsWith('only-'))) return 'No real work was tested.';
  if (failures.length > 0) {
    return isWorker
      ? 'The worker did not shut down cleanly.'
      : 'Every request was answered, but something else went wrong.';
  }
  const idle = findings.some(({ cause }) => cause === 'nothing-running')
    ? ', but no work was seen'
    : '';
  const outcome = isWorker ? `The worker shut down cleanly${idle}` : 'No request was lost';
  if (findings.length === 0) return `${outcome}.`;
  return `${outcome}; ${findings.length} to look at${passed ? '' : ', which --strict does not accept'}.`;
}
