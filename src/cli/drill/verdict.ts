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
    /** Whether its body has GraphQL's `errors`. */
    readonly hasErrors: boolean;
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
  /** Whether ShutdownModule ran with the defaults of a Kubernetes pod. */
  readonly isAsInPod: boolean;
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
    ...findCauses(options, seen),
    ...findLostWork(options, seen),
    ...findUntried(options, seen),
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
    isAsInPod: options.isAsInPod && seen.report !== undefined,
    graceMs: options.graceMs,
    timeline: moments
      .flatMap(([at, event]) => (at === undefined ? [] : [{ atMs: since(at), event }]))
      .sort((a, b) => a.atMs - b.atMs),
    output,
  };
}

function* findCauses(
  { ready, graceMs, lagMs }: DrillOptions,
  { exit, replies, wasKilled, leftServerBehind, signalledAt, readinessFellAt }: Observations,
): Iterable<Finding> {
  const readinessStayedUp = ready !== undefined && readinessFellAt === undefined;
  const before = replies.filter(({ at }) => at < signalledAt);
  const after = replies.filter(({ at }) => at >= signalledAt);

  if (leftServerBehind) {
    return yield failure(
      'signal-never-arrived',
      `The signal never arrived: the command ended, and its server ran on until it was killed. ${START_DIRECTLY}`,
    );
  }
  if (before.some(({ outcome }) => outcome !== 'answered')) {
    yield failure(
      'failed-before-signal',
      'Requests failed even before the signal. Check --url, --method and --body.',
    );
  }
  if (wasKilled) {
    const hint = readinessStayedUp
      ? ` If the signal never arrived: ${START_DIRECTLY}`
      : ' Something hangs, or its time limit is above the grace period.';
    yield failure(
      'killed',
      `The process had to be killed after the grace period of ${formatMs(graceMs)}.${hint}`,
    );
  }
  if (replies.some(({ outcome }) => outcome === 'refused')) {
    yield failure(
      'closed-too-early',
      `The listener closed while the balancer was still sending. Serve on for longer than its lag of ${formatMs(lagMs)}. ` +
        'In ShutdownModule that is readinessDelay, which is 0 by default outside Kubernetes. With no balancer, use --lag 0.',
    );
  }
  if (replies.some(({ outcome }) => outcome === 'reset')) {
    yield failure(
      'requests-cut',
      'Requests were cut: their connections closed, or the process ended, before the answer.',
    );
  }
  // GraphQL's errors are the shutdown's doing only if the same requests had none before it.
  const hadNoErrors = before.length > 0 && !before.some(({ hasErrors }) => hasErrors);
  if (after.some(({ outcome, hasErrors }) => outcome === '5xx' || (hasErrors && hadNoErrors))) {
    yield failure(
      'errors-while-draining',
      'Requests got 5xx or GraphQL errors after the signal. The usual cause is a database that closes before the server.',
    );
  }
  if (!wasKilled) yield* findUncleanExit(exit);
  if (readinessStayedUp) {
    yield note(
      'readiness-never-fell',
      'Readiness never fell, so a balancer that relies on it hears of the shutdown only from failures. ' +
        `In ShutdownModule, set readinessPath: ${show(ready.pathname)}, and a readinessDelay.`,
    );
  }
}

function* findLostWork(
  options: DrillOptions,
  { report, verification, acknowledged }: Observations,
): Iterable<Finding> {
  yield* report?.findings ?? [];
  // A worker that was found ready through ShutdownModule must also have shut down through it.
  if (!report && !options.url && !options.ready) {
    yield failure('signal-never-arrived', `No shutdown ran to its end. ${START_DIRECTLY}`);
  }
  if (verification && verification.code !== 0) {
    const message = `--verify ${describeExit(verification)}, with DRILL_ACKNOWLEDGED=${acknowledged}.`;
    yield failure('verify-failed', message);
  }
}

/** Notes where the drill has tested less than a pass would suggest. */
function* findUntried({ url }: DrillOptions, { replies, report }: Observations): Iterable<Finding> {
  if (!url && !report?.runningAtSignal.length) {
    yield note(
      'nothing-running',
      'No request or job was seen running at the signal, so no drain was tested. Give --url, or add jobs with --before that outlast --warm-up.',
    );
  }
  const answers = replies.filter(({ outcome }) => outcome === 'answered');
  const kinds = [
    ['4xx', '4xx', answers.filter(({ status }) => status! >= 400)],
    [
      'errors',
      '200 with GraphQL errors',
      answers.filter(({ status, hasErrors }) => status! < 400 && hasErrors),
    ],
  ] as const;
  for (const [cause, what, { length }] of kinds) {
    if (length === 0) continue;
    yield length === answers.length
      ? note(
          `only-${cause}`,
          `Every answer was a ${what}, so no real work was tested. Check --url, --method, --body and --header.`,
        )
      : note(
          `some-${cause}`,
          `Some answers were ${what}, and did no work. If each request must differ, put {n} into the URL or the body.`,
        );
  }
}
