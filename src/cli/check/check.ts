import type { PlanData } from '../../engine/plan-data.js';
import type { Finding } from '../../engine/verdict.js';
import { AS_IN_POD, type Ending, type Readiness } from '../../process/inspection-file.js';
import { formatMs, oneLine } from '../../util/text.js';
import {
  findUncleanExit,
  havePassed,
  renderFinding,
  renderVerdict,
  START_DIRECTLY,
} from '../findings.js';
import type { Inspector } from '../inspector.js';
import { probe } from '../requests.js';
import { describeExit, type Exit } from '../service-process.js';
import { withService, type Hooks } from '../session.js';
import type { CheckOptions } from './check-options.js';
import { readTarget } from './manifest.js';
import { judgePod } from './pod-rules.js';
import { podOf, type Pod } from './pod.js';

/** How long after its own deadline the application is killed. */
const MARGIN_MS = 2000;

export interface CheckResult {
  readonly passed: boolean;
  readonly plan: PlanData;
  readonly planText: string;
  readonly pod: Pod | null;
  readonly report: Ending | null;
  readonly exit: Exit;
  readonly findings: readonly Finding[];
  /** The end of what the command printed. */
  readonly output: string;
}

/** Starts the command, and shuts it down once it is ready. Throws `CannotRun` if it cannot. */
export async function check(options: CheckOptions, hooks: Hooks = {}): Promise<CheckResult> {
  const { manifest, container, command, startTimeoutMs } = options;
  const pod = manifest === undefined ? undefined : podOf(await readTarget(manifest, container));
  const env = { ...process.env, ...(pod && { ...pod.env, [AS_IN_POD]: '1' }) };

  return withService(command, env, async (service, inspector) => {
    hooks.onProgress?.('Waiting for the application to get ready');
    const ready = await inspector.untilReady(service, startTimeoutMs);
    const { plan, planText } = ready;
    const ofPod = pod
      ? judgePod(pod, { ...ready, livenessFalls: await livenessFalls(pod, ready, inspector) })
      : [];

    hooks.onProgress?.('SIGTERM sent, waiting for the exit');
    const { exit, wasKilled } = await service.terminateWithin(plan.timeoutMs + MARGIN_MS);
    await service.dispose();
    const report = inspector.ending;
    const findings = [
      ...(report ? findingsOfShutdown(report, exit) : [noShutdown(exit, wasKilled, plan)]),
      ...ready.findings,
      ...ofPod,
    ];
    const { output } = service;
    return {
      passed: havePassed(findings),
      plan,
      planText,
      pod: pod ?? null,
      report: report ?? null,
      exit,
      findings,
      output,
    };
  });
}

function findingsOfShutdown({ findings }: Ending, exit: Exit): readonly Finding[] {
  return havePassed(findings) ? [...findings, ...findUncleanExit(exit)] : findings;
}

function noShutdown(exit: Exit, wasKilled: boolean, plan: PlanData): Finding {
  const ending = wasKilled
    ? `was killed after its ${formatMs(plan.timeoutMs)}`
    : describeExit(exit);
  const message = `The command ${ending}, and no shutdown had run to its end. ${START_DIRECTLY} SIGTERM must be among ShutdownModule's signals.`;
  return { cause: 'signal-never-arrived', fatal: true, message };
}

/** Asks the route of the liveness probe, and sees whether that makes the application look at its readiness. */
async function livenessFalls(
  { liveness }: Pod,
  ready: Readiness,
  inspector: Inspector,
): Promise<boolean> {
  if (liveness?.path === undefined) return false;
  if (liveness.port === ready.probePort) return liveness.path.split('?')[0] === '/ready';
  const before = inspector.timesAskedForReadiness;
  // The path begins with one slash, so the host stays ours.
  for (const origin of ready.origins) await probe(new URL(origin + liveness.path));
  return inspector.timesAskedForReadiness > before;
}

/** As opposed to a failure in the manifest. */
export function failedInTheApplication({ report, exit }: CheckResult): boolean {
  return !report || !havePassed(findingsOfShutdown(report, exit));
}

export function renderCheck({ passed, planText, pod, report, findings }: CheckResult): string {
  const variables = Object.entries(pod?.env ?? {}).map(([name, value]) => `${name}=${value}`);
  const heading =
    pod &&
    oneLine(
      `As in container ${pod.container} of ${pod.workload}: a grace period of ${pod.grace} s` +
        (variables.length > 0 ? `, and ${variables.join(' ')}` : ''),
    );
  const failures = findings.filter(({ fatal }) => fatal).length;
  const notes = findings.length - failures;
  const verdict =
    findings.length === 0 ? 'Nothing needs a look.' : `${failures} to fix, ${notes} to look at.`;
  const sorted = findings.toSorted((a, b) => Number(b.fatal) - Number(a.fatal));
  return [
    heading,
    planText,
    report?.text.split('\n')[0],
    [renderVerdict(passed, verdict), ...sorted.map(renderFinding)].join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}
