import { formatMs, show } from '../../util/text.js';
import { failure, note, type Finding } from '../../engine/verdict.js';
import type { Ending } from '../../process/inspection-file.js';
import { findUncleanExit, START_DIRECTLY } from '../findings.js';
import { applyPolicy, type Judgement } from '../policy.js';
import type { ScriptResult } from './script.js';
import type { DrillOptions } from './drill-options.js';
import type { Outcome } from '../requests.js';
import { describeExit, type Exit } from '../service-process.js';

/** The times are readings of one clock. */
export interface Observations {
  readonly replies: readonly {
    readonly outcome: Outcome;
    readonly status?: number;
    readonly at: number;
  }[];
  readonly startedAt: number;
  readonly signalledAt: number;
  readonly readinessFellAt?: number;
  readonly exitedAt: number;
  readonly exit: Exit;
  readonly wasKilled: boolean;
  readonly leftServerBehind: boolean;
  /** How many answers were 2xx. */
  readonly acknowledged: number;
  readonly verification?: ScriptResult;
  /** The service's own, if it has ShutdownModule. */
  readonly report?: Ending;
  /** What it says of its timers and listeners. */
  readonly notes: readonly Finding[];
}

/** Times are milliseconds since SIGTERM. */
export interface DrillResult extends Judgement {
  readonly requests: Readonly<Record<Outcome, number>>;
  /** How many answers had each status. */
  readonly statuses: Readonly<Record<string, number>>;
  readonly acknowledged: number;
  readonly report: Ending | null;
  readonly verification: ScriptResult | null;
  /** Whether there was no --url, and so no load. */
  readonly isWorker: boolean;
  readonly readinessFellMs: number | null;
  readonly exit: Exit & { readonly afterMs: number; readonly killed: boolean };
  readonly lagMs: number;
  readonly graceMs: number;
  readonly timeline: readonly { readonly atMs: number; readonly event: string }[];
  /** The end of what the command printed. */
  readonly output: string;
}

export function judge(options: DrillOptions, seen: Observations, output: string): DrillResult {
  const since = (at: number): number => Math.round(at - seen.signalledAt);
  const having = (outcome: Outcome): Observations['replies'] =>
    seen.replies.filter((reply) => reply.outcome === outcome);
  const moments: [number | undefined, string][] = [
    [seen.startedAt, options.url ? `ready; load begins, ${options.rate} requests/s` : 'ready'],
    [seen.signalledAt, 'SIGTERM'],
    [seen.readinessFellAt, 'readiness fell'],
    [having('refused')[0]?.at, 'first request refused'],
    [having('reset')[0]?.at, 'first request reset'],
    [having('5xx')[0]?.at, 'first 5xx'],
    [options.url && seen.signalledAt + options.lagMs, 'the balancer stops sending'],
    [having('answered').at(-1)?.at, 'last answer'],
    [seen.exitedAt, describeExit(seen.exit)],
  ];
  const requests = {
    answered: having('answered').length,
    refused: having('refused').length,
    reset: having('reset').length,
    '5xx': having('5xx').length,
  };
  const statuses: Record<string, number> = {};
  for (const { status } of seen.replies) if (status) statuses[status] = (statuses[status] ?? 0) + 1;
  const findings = [
    ...findCauses(options, seen, requests),
    ...findLostWork(options, seen),
    ...seen.notes,
  ];
  return {
    ...applyPolicy(options, findings, seen.report?.steps ?? []),
    requests,
    statuses,
    acknowledged: seen.acknowledged,
    report: seen.report ?? null,
    verification: seen.verification ?? null,
    isWorker: !options.url,
    readinessFellMs: seen.readinessFellAt === undefined ? null : since(seen.readinessFellAt),
    exit: { ...seen.exit, afterMs: since(seen.exitedAt), killed: seen.wasKilled },
    lagMs: options.lagMs,
    graceMs: options.graceMs,
    timeline: moments
      .flatMap(([at, event]) => (at === undefined ? [] : [{ atMs: since(at), event }]))
      .sort((a, b) => a.atMs - b.atMs),
    output,
  };
}

function findCauses(
  options: DrillOptions,
  seen: Observations,
  requests: DrillResult['requests'],
): Finding[] {
  const { exit, replies, wasKilled, leftServerBehind } = seen;
  const findings: Finding[] = [];
  const found = (cause: string, message: string): unknown => findings.push(failure(cause, message));
  const noted = (cause: string, message: string): unknown => findings.push(note(cause, message));
  const readinessStayedUp = options.ready !== undefined && seen.readinessFellAt === undefined;

  if (leftServerBehind) {
    found(
      'signal-never-arrived',
      `The signal never arrived: the command ended, and its server ran on until it was killed. ${START_DIRECTLY}`,
    );
    return findings;
  }
  if (replies.some(({ outcome, at }) => outcome !== 'answered' && at < seen.signalledAt)) {
    found(
      'failed-before-signal',
      'Requests failed even before the signal. Check --url, --method and --body.',
    );
  }
  if (wasKilled) {
    const hint = readinessStayedUp
      ? ` If the signal never arrived: ${START_DIRECTLY}`
      : ' Something hangs, or its time limit is above the grace period.';
    found(
      'killed',
      `The process had to be killed after the grace period of ${formatMs(options.graceMs)}.${hint}`,
    );
  }
  if (requests.refused > 0) {
    found(
      'closed-too-early',
      `The listener closed while the balancer was still sending. Serve on for longer than its lag of ${formatMs(options.lagMs)}. ` +
        'In ShutdownModule that is readinessDelay, which is 0 by default outside Kubernetes. With no balancer, use --lag 0.',
    );
  }
  if (requests.reset > 0)
    found(
      'requests-cut',
      'Requests were cut: their connections closed, or the process ended, before the answer.',
    );
  if (replies.some(({ outcome, at }) => outcome === '5xx' && at >= seen.signalledAt)) {
    found(
      'errors-while-draining',
      'Requests got 5xx after the signal. The usual cause is a database that closes before the server.',
    );
  }
  if (!wasKilled) findings.push(...findUncleanExit(exit));
  if (readinessStayedUp) {
    noted(
      'readiness-never-fell',
      'Readiness never fell, so a balancer that relies on it hears of the shutdown only from failures. ' +
        `In ShutdownModule, set readinessPath: ${show(options.ready!.pathname)}, and a readinessDelay.`,
    );
  }
  if (replies.length > 0 && replies.every(({ status = 0 }) => status >= 400 && status < 500)) {
    noted(
      'only-4xx',
      `Every answer was a 4xx (${replies[0]!.status}), so no real work was tested. Check --url, --method and --header.`,
    );
  } else if (replies.some(({ status = 0 }) => status >= 400 && status < 500)) {
    noted(
      'some-4xx',
      'Some answers were 4xx, and did no work. If each request must differ, put {n} into the URL or the body.',
    );
  }
  return findings;
}

function findLostWork(
  options: DrillOptions,
  { report, verification, acknowledged }: Observations,
): Finding[] {
  const findings = [...(report?.findings ?? [])];
  // A worker that was found ready through ShutdownModule must also have shut down through it.
  if (!report && !options.url && !options.ready) {
    findings.push(failure('signal-never-arrived', `No shutdown ran to its end. ${START_DIRECTLY}`));
  }
  if (verification && verification.code !== 0) {
    const message = `--verify ${describeExit(verification)}, with DRILL_ACKNOWLEDGED=${acknowledged}.`;
    findings.push(failure('verify-failed', message));
  }
  return findings;
}
