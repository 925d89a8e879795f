import { setTimeout } from 'node:timers/promises';
import type { PlanData } from '../../core/plan/plan-data.js';
import { failure, type Finding } from '../../core/report/verdict.js';
import { AS_ON_PLATFORM } from '../../process/platform.js';
import { formatMs } from '../../util/text.js';
import { findUncleanExit, noneIsFatal, START_DIRECTLY } from '../findings.js';
import { IS_CHECK, type ReportData, type ReadyInfo } from '../inspection-file.js';
import { applyPolicy, type Judgement } from '../policy.js';
import { isReady, probe } from '../requests.js';
import { describeExit, type ExitStatus } from '../service-process.js';
import { showProgress, withService } from '../session.js';
import type { CheckOptions } from './check-options.js';
import { readTarget } from './manifest.js';
import { judgePod } from './pod-rules.js';
import { podOf, type Pod, type Probe } from './pod.js';

/** How long after the deadline of its shutdown the application is killed. */
const MARGIN_MS = 2000;
const PROBE_MS = 200;

export interface CheckResult extends Judgement {
  readonly plan: PlanData;
  readonly planText: string;
  readonly pod: Pod | null;
  readonly report: ReportData | null;
  readonly exit: ExitStatus;
  /** The end of what the command printed. */
  readonly output: string;
}

/** Starts the command, and shuts it down once it is ready. Throws `CannotRun` if the check cannot be run. */
export async function check(options: CheckOptions): Promise<CheckResult> {
  const { manifest, container, command, startTimeoutMs } = options;
  const pod =
    manifest === undefined ? undefined : podOf(await readTarget(manifest, container), process.env);
  const platform = pod?.platform === 'Knative' ? 'Kubernetes' : pod?.platform;
  const env = { ...process.env, ...pod?.env, [IS_CHECK]: '1', [AS_ON_PLATFORM]: platform };

  return withService(command, env, async (service, inspection) => {
    const ready = await inspection.untilReady(service, startTimeoutMs);
    const { plan, planText } = ready;
    showProgress('Watching its timers');
    await inspection.until('watched', service);

    showProgress('SIGTERM sent, waiting for the exit');
    const [{ exit, wasKilled }, staysReady] = await Promise.all([
      service.terminateWithin(plan.timeoutMs + MARGIN_MS),
      probeStaysReady(pod?.readiness, ready, inspection.until('begin', service)),
    ]);
    await service.dispose();
    const report = inspection.report;
    const shutdownFindings = report?.findings ?? [noShutdown(exit, wasKilled, plan)];
    const findings = [
      ...(noneIsFatal(shutdownFindings) ? findUncleanExit(exit) : []),
      ...shutdownFindings,
      ...(pod ? judgePod(pod, { ...ready, staysReady }) : []),
    ];
    const planned = plan.phases.flatMap(({ steps }) => steps.map(({ name }) => name));
    const { output } = service;
    return {
      ...applyPolicy(options, findings, [...planned, ...(report?.steps ?? [])]),
      plan,
      planText,
      pod: pod ?? null,
      report: report ?? null,
      exit,
      output,
    };
  });
}

function noShutdown(exit: ExitStatus, wasKilled: boolean, plan: PlanData): Finding {
  const ending = wasKilled
    ? `was killed after its ${formatMs(plan.timeoutMs)}`
    : describeExit(exit);
  const message = `The command ${ending}, and no shutdown had run to its end. ${START_DIRECTLY} SIGTERM must be among ShutdownModule's signals.`;
  return failure('signal-never-arrived', message);
}

/** Whether the route of the readiness probe answers "ready" from the trigger until its listener closes. */
async function probeStaysReady(
  { path, port }: Partial<Probe> = {},
  { plan, origins, probePort }: ReadyInfo,
  begun: Promise<boolean>,
): Promise<boolean> {
  if (!(await begun) || path === undefined || plan.readinessDelayMs === 0) return false;
  const answers = await Promise.all(
    (port === probePort ? [`http://127.0.0.1:${port}`] : origins).map(async (origin) => {
      for (let wasReady = false; ; wasReady = true, await setTimeout(PROBE_MS)) {
        // pod.ts gives the path exactly one leading slash, so a manifest cannot send the probe to another host.
        const reply = await probe(new URL(origin + path));
        if (!isReady(reply)) return wasReady && reply.status === undefined;
      }
    }),
  );
  return answers.includes(true);
}
