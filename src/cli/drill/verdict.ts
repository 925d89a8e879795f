// Turns what the drill has observed into its result: a timeline, counts of requests, and findings.
import { failure, note, type Finding } from '../../core/report/verdict.js';
import { countEach, formatMs, show } from '../../util/text.js';
import { findUncleanExit, START_DIRECTLY } from '../findings.js';
import type { ReportData } from '../inspection-file.js';
import { applyPolicy, type Judgement } from '../policy.js';
import type { ReplyOutcome, Reply } from '../requests.js';
import { describeExit, type ExitStatus } from '../service-process.js';
import type { DrillOptions } from './drill-options.js';
import type { ScriptResult } from './script.js';

/** A reply, `atMs` after SIGTERM. */
export interface TimedReply extends Pick<Reply, 'outcome' | 'status'> {
  /** Whether its body has GraphQL's `errors`. */
  readonly hasErrors: boolean;
  readonly atMs: number;
}

/** What happened from the start of the load to the exit. Times are milliseconds since SIGTERM. */
export interface Observations {
  readonly replies: readonly TimedReply[];
  readonly startedMs: number;
  /** Unset if readiness was not watched, and null if it was not seen to fall. */
  readonly readinessFellMs?: number | null;
  readonly exit: ExitStatus & { readonly afterMs: number; readonly killed: boolean };
  /** Whether the server still answered after the command's first process had exited. */
  readonly leftServerBehind: boolean;
}

/** What is known once the command has ended. */
interface Aftermath {
  /** How many answers were 2xx. */
  readonly acknowledged: number;
  readonly verification: ScriptResult | null;
  /** The service's own shutdown report, if the service has ShutdownModule. */
  readonly report: ReportData | null;
  /** The end of what the command printed. */
  readonly output: string;
}

export interface DrillResult
  extends
    Judgement,
    Aftermath,
    Pick<Observations, 'readinessFellMs' | 'exit'>,
    Pick<DrillOptions, 'lagMs' | 'graceMs' | 'isAsInPod'> {
  readonly requests: Readonly<Record<ReplyOutcome, number>>;
  /** How many answers had each status. */
  readonly statuses: Readonly<Record<string, number>>;
  /** Whether there was no --url, and so no load. */
  readonly isWorker: boolean;
  readonly timeline: readonly { readonly atMs: number; readonly event: string }[];
}

export function judge(
  options: DrillOptions,
  seen: Observations,
  aftermath: Aftermath,
): DrillResult {
  const { url, rate, lagMs, graceMs, isAsInPod } = options;
  const { replies, readinessFellMs, exit } = seen;
  const having = (outcome: ReplyOutcome): TimedReply[] =>
    replies.filter((one) => one.outcome === outcome);
  const moments: [number | undefined, string][] = [
    [seen.startedMs, url ? `ready; load begins, ${rate} requests/s` : 'ready'],
    [0, 'SIGTERM'],
    [readinessFellMs ?? undefined, 'readiness fell'],
    [having('refused')[0]?.atMs, 'first request refused'],
    [having('reset')[0]?.atMs, 'first request reset'],
    [having('5xx')[0]?.atMs, 'first 5xx'],
    [url && lagMs, 'the balancer stops sending'],
    [having('answered').at(-1)?.atMs, 'last answer'],
    [exit.afterMs, describeExit(exit)],
  ];
  const timeline = moments
    .flatMap(([atMs, event]) => (atMs === undefined ? [] : [{ atMs, event }]))
    .sort((a, b) => a.atMs - b.atMs);
  const outcomes = Object.fromEntries(countEach(replies.map(({ outcome }) => outcome)));
  const statuses = countEach(replies.flatMap(({ status }) => status?.toString() ?? []));
  const findings = [
    ...findCauses(options, seen),
    ...findLostWork(options, aftermath),
    ...findUntested(options, seen, aftermath),
  ];
  return {
    ...applyPolicy(options, findings, aftermath.report?.steps ?? []),
    requests: { answered: 0, refused: 0, reset: 0, '5xx': 0, ...outcomes },
    statuses: Object.fromEntries(statuses),
    isWorker: !url,
    readinessFellMs,
    exit,
    lagMs,
    graceMs,
    isAsInPod,
    timeline,
    ...aftermath,
  };
}

/** The findings that can be seen from outside the service: in its replies, its readiness and its exit. */
function* findCauses(
  { ready, graceMs, lagMs }: DrillOptions,
  { exit, replies, leftServerBehind, readinessFellMs }: Observations,
): Iterable<Finding> {
  const readinessStayedUp = readinessFellMs === null;
  const before = replies.filter(({ atMs }) => atMs < 0);
  const after = replies.filter(({ atMs }) => atMs >= 0);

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
  if (exit.killed) {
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
      `The server refused connections while the balancer was still sending. Keep serving for longer than its lag of ${formatMs(lagMs)}. ` +
        'ShutdownModule does so for up to half of timeout if it has a readinessDelay, which is 0 by default outside Kubernetes. With no balancer, use --lag 0.',
    );
  }
  if (replies.some(({ outcome }) => outcome === 'reset')) {
    yield failure(
      'requests-cut',
      'Requests were cut: their connections closed, or the process ended, before the answer.',
    );
  }
  // GraphQL errors are blamed on the shutdown only if the requests before the signal had none.
  const hadNoErrors = before.length > 0 && !before.some(({ hasErrors }) => hasErrors);
  if (after.some(({ outcome, hasErrors }) => outcome === '5xx' || (hasErrors && hadNoErrors))) {
    yield failure(
      'errors-while-draining',
      'Requests got 5xx or GraphQL errors after the signal. The usual cause is a database that closes before the server.',
    );
  }
  if (!exit.killed) yield* findUncleanExit(exit);
  if (readinessStayedUp) {
    yield note(
      'readiness-never-fell',
      'Readiness never fell, so a balancer that relies on it hears of the shutdown only from failures. ' +
        `In ShutdownModule, set readinessPath: ${show(ready!.pathname)}, and a readinessDelay.`,
    );
  }
}

/** The findings from the service's own report, and from `--verify`. */
function* findLostWork(
  options: DrillOptions,
  { report, verification, acknowledged }: Aftermath,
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

/** Finds where the drill has tested less than a pass would suggest. */
function* findUntested(
  { url }: DrillOptions,
  { replies }: Observations,
  { report }: Aftermath,
): Iterable<Finding> {
  if (!url && !report?.runningAtSignal.length) {
    yield note(
      'nothing-running',
      'No request or job was seen running at the signal, so no drain was tested. Give --url, or add jobs with --before that outlast --warm-up.',
    );
  }
  const answers = replies.filter(({ outcome }) => outcome === 'answered');
  const rejected = answers.filter(({ status }) => status! >= 400).length;
  const failed = answers.filter(({ status, hasErrors }) => status! < 400 && hasErrors).length;
  const kinds = [
    ['4xx', '4xx', rejected],
    ['errors', '200 with GraphQL errors', failed],
  ] as const;
  for (const [cause, what, count] of kinds) {
    if (count === 0) continue;
    const which =
      count === answers.length ? `Every answer was a ${what}` : `Some answers were ${what}`;
    yield rejected + failed === answers.length
      ? failure(
          `only-${cause}`,
          `${which}, so no real work was tested. Check --url, --method, --body and --header.`,
        )
      : note(
          `some-${cause}`,
          `${which}, and did no work. If each request must differ, put {n} into the URL or the body.`,
        );
  }
}
