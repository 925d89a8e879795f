import { setTimeout } from 'node:timers/promises';
import type { PlanData } from '../../core/plan/plan-data.js';
import { failure, type Finding } from '../../core/report/verdict.js';
import { AS_ON_PLATFORM } from '../../process/platform.js';
import { formatMs } from '../../util/text.js';
import { findUncleanExit, noneIsFatal, START_DIRECTLY } from '../findings.js';
import { IS_CHECK, type ReportData, type ReadyInfo } from '../inspection-file.js';
import { applyPolicy, type Judgement } from '../policy.js';
import { isReady, probe, type Reply } from '../requests.js';
import { describeExit, type ExitStatus } from '../service-process.js';
import { showProgress, withService } from '../session.js';
import type { CheckOptions } from './check-options.js';
import { readTarget } from './manifest.js';
import { judgePod } from './pod-rules.js';
import { podOf, type Pod, type Probe } from './pod.js';

/** How long after the deadline of its shutdown the application is killed. */
const MARGIN_MS = 2000;
const PROBE_MS = 200;

type Ask = () => Promise<Reply>;

export interface CheckResult extends Judgement {
  readonly plan: PlanData;
  readonly planText: string;
  readonly pod: Pod | null;
  readonly report: ReportData | null;
  /** The signal that was sent. */
  readonly signal: string;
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

    const probes = probesOf(pod?.readiness, ready);
    const replies = await Promise.all(probes.map((ask) => ask()));
    const readyReply = replies.find(isReady) ?? replies[0];
    const signal = ready.signals.find((one) => one === pod?.stopSignal) ?? 'SIGTERM';
    showProgress(`${signal} sent, waiting for the exit`);
    const [{ exit, wasKilled }, lastReply] = await Promise.all([
      service.terminateWithin(plan.timeoutMs + MARGIN_MS, signal),
      inspection
        .until('begin', service)
        .then((hasBegun) =>
          hasBegun && plan.readinessDelayMs > 0 ? replyIfStaysReady(probes) : undefined,
        ),
    ]);
    await service.dispose();
    const report = inspection.report;
    const shutdownFindings = report?.findings ?? [noShutdown(exit, wasKilled, plan)];
    const findings = [
      ...(noneIsFatal(shutdownFindings) ? findUncleanExit(exit, signal) : []),
      ...shutdownFindings,
      ...(pod ? judgePod(pod, { ...ready, readyReply, lastReply }) : []),
    ];
    const planned = plan.phases.flatMap(({ steps }) => steps.map(({ name }) => name));
    const { output } = service;
    return {
      ...applyPolicy(options, findings, [...planned, ...(report?.steps ?? [])]),
      plan,
      planText,
      pod: pod ?? null,
      report: report ?? null,
      signal,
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

/**
 * The functions that make the readiness probe's request. It goes to the process's server on the probe's port. If
 * there is none, the pod's environment would have set that port, so the request goes to Nest's servers.
 */
function probesOf({ path, port, headers }: Partial<Probe> = {}, ready: ReadyInfo): Ask[] {
  if (path === undefined) return [];
  const onPort =
    port === ready.probePort
      ? [`http://127.0.0.1:${port}`]
      : ready.allOrigins.filter((origin) => origin.endsWith(`:${port}`));
  const origins = onPort.length > 0 ? onPort : ready.origins;
  // pod.ts gives the path exactly one leading slash, so a manifest cannot send the probe to another host.
  return origins.map((origin) => () => probe(new URL(origin + path), headers));
}

/** The last reply of the readiness probe's route, if it answers "ready" from now until its listener closes. */
async function replyIfStaysReady(probes: readonly Ask[]): Promise<Reply | undefined> {
  const answers = probes.map(async (ask) => {
    for (let last: Reply | undefined; ; await setTimeout(PROBE_MS)) {
      const reply = await ask();
      if (!isReady(reply)) return reply.status === undefined ? last : undefined;
      last = reply;
    }
  });
  return (await Promise.all(answers)).find(Boolean);
}
