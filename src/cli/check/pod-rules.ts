// Checks the shutdown settings against the manifest. Only what is certainly wrong fails. Each finding has its
// numbers, and the value to set.
import { failure, note, type Finding } from '../../core/report/verdict.js';
import { VARIABLE_PREFIX } from '../../core/settings.js';
import { listNames, oneLine, show } from '../../util/text.js';
import type { ReadyInfo } from '../inspection-file.js';
import { isReady, type Reply } from '../requests.js';
import { signalPathOf } from './commands.js';
import { TIMEOUT_VARIABLE, type Pod } from './pod.js';

/** The seconds that the suggested values leave between the shutdown's deadline and SIGKILL. */
const MARGIN_S = 5;

/** The field that sets the grace period. Cloud Run has none. */
const GRACE_FIELDS = {
  Kubernetes: 'terminationGracePeriodSeconds',
  Knative: 'timeoutSeconds',
  'Cloud Run': '',
};

/** What `check` has learned by running the application. */
export interface ObservedApplication extends Pick<
  ReadyInfo,
  'plan' | 'isListening' | 'probePort' | 'restarts' | 'signals'
> {
  /** What the route of the readiness probe answered before the signal, if it was asked. */
  readonly readyReply?: Reply;
  /** Its last answer, if it has answered "ready" all through the readiness delay. */
  readonly lastReply?: Reply;
}

const s = (seconds: number): string => `${Number(seconds.toFixed(2))} s`;

export function judgePod(pod: Pod, app: ObservedApplication): Finding[] {
  const timeout = app.plan.timeoutMs / 1000;
  const findings = [
    ...judgeGrace(pod, timeout),
    ...judgeCommand(pod),
    ...judgeStopSignal(pod, app),
  ];
  // Knative and Cloud Run withdraw the traffic before the signal.
  if (pod.platform !== 'Kubernetes') return findings;
  return [
    ...findings,
    ...judgeReadyReply(pod, app.readyReply),
    ...(app.isListening ? judgeReadiness(pod, app) : []),
    ...judgeSidecars(pod, pod.preStop.seconds + timeout),
  ];
}

function* judgeGrace(
  { grace, preStop, platform, env, unknownEnv, unreadConfigMaps }: Pod,
  timeout: number,
): Iterable<Finding> {
  const needed = preStop.seconds + timeout;
  const left = grace - preStop.seconds;
  const fitting = Math.floor(left - Math.min(MARGIN_S, left / 5));
  // If the manifest sets the variable, suggest a new value for the variable, since it overrides the option.
  const setting = env[TIMEOUT_VARIABLE]
    ? `${TIMEOUT_VARIABLE}=${fitting}s`
    : `timeout: '${fitting}s'`;

  if (unknownEnv.length > 0) {
    yield note(
      'variable-unknown',
      `The manifest does not have the value of ${listNames(unknownEnv)}, so the application has run without it. ` +
        'Export it for this check.',
    );
  }
  if (needed >= grace) {
    const isCertain =
      unreadConfigMaps.length === 0 &&
      unknownEnv.every((name) => name.startsWith(VARIABLE_PREFIX) && name !== TIMEOUT_VARIABLE);
    const unless =
      unreadConfigMaps.length > 0
        ? `, unless the ConfigMap ${listNames(unreadConfigMaps)} sets another`
        : '';
    const whose = platform === 'Knative' ? "Knative's " : '';
    const preStopPart = preStop.seconds > 0 ? `${whose}preStop (${s(preStop.seconds)}) plus ` : '';
    const field = GRACE_FIELDS[platform];
    const fixes = [field && `${field}: ${Math.ceil(needed + MARGIN_S)}`, fitting > 0 && setting];
    yield (isCertain ? failure : note)(
      'grace-too-short',
      `${preStopPart}timeout (${s(timeout)}) does not fit the grace period of ${s(grace)}${unless}. ` +
        `Set ${fixes.filter(Boolean).join(', or ')}.`,
    );
  } else if (!preStop.isAll) {
    yield note(
      'prestop-unknown',
      `The time of the preStop hook cannot be told. Keep it below ${s(grace - timeout)}.`,
    );
  } else if (platform === 'Kubernetes' && left > Math.max(2 * timeout, timeout + 30)) {
    yield note(
      'grace-unused',
      `The pod has ${s(grace)} to end, but timeout is ${s(timeout)}, so long jobs are cut that used to finish. ` +
        `Set ${setting}.`,
    );
  }
}

function* judgeStopSignal(
  { stopSignal }: Pod,
  { signals }: ObservedApplication,
): Iterable<Finding> {
  // If SIGTERM is not heard, the run itself shows that.
  if (stopSignal === 'SIGTERM' || signals.includes(stopSignal)) return;
  yield failure(
    'signal-not-heard',
    `The container's stopSignal is ${show(stopSignal)}, for which the application does not listen. Remove it, or add it to ShutdownModule's signals.`,
  );
}

function* judgeCommand({ command, hasCommand }: Pod): Iterable<Finding> {
  const { outcome, program } = signalPathOf(command);
  const runs = `The container runs ${oneLine(JSON.stringify(command))}`;
  const fix =
    'Set command: ["node", "dist/main.js"], or end the script with: exec node dist/main.js';
  if (outcome === 'swallowed') {
    const why =
      program === 'yarn'
        ? 'Yarn 1 exits at once on SIGTERM, whatever the shell, and that ends the container'
        : `With a pipeline ${program} stays the first process, also after exec, and does not pass SIGTERM on`;
    yield failure('signal-swallowed', `${runs}. ${why}. ${fix}`);
  } else if (outcome === 'depends-on-image') {
    yield note(
      'signal-depends-on-image',
      `${runs}. Whether SIGTERM gets through ${program} depends on the image's shell: Debian's sh does not pass it on, and bash and Alpine's sh do so only for a simple command. ${fix}`,
    );
  } else if (outcome === 'unknown' && (hasCommand || program.endsWith('sh'))) {
    // With no `command`, the `args` need not name a program at all, so only a shell or its script is reported.
    yield note('signal-unknown', `${runs}. Whether that passes SIGTERM on cannot be told. ${fix}`);
  }
}

function* judgeReadyReply({ readiness }: Pod, reply: Reply | undefined): Iterable<Finding> {
  if (!reply || isReady(reply)) return;
  const answer = `The readiness probe asks ${oneLine(readiness!.path)}, which answered ${reply.status ?? 'nothing'} before the shutdown`;
  // A 5xx may come from a database that is missing only on this machine.
  yield reply.outcome === 'answered'
    ? failure(
        'never-ready',
        `${answer}, so the pod never gets ready. Give a route that needs no login, with any global prefix and version.`,
      )
    : note('readiness-unknown', `${answer}, so whether it fails during one cannot be told.`);
}

function* judgeReadiness({ readiness }: Pod, app: ObservedApplication): Iterable<Finding> {
  if (!readiness) {
    return yield note(
      'no-readiness-probe',
      'There is no readiness probe, so the pod gets traffic before it is ready. ' +
        'Add one with periodSeconds: 1 and failureThreshold: 2, and give its route as readinessPath.',
    );
  }
  const { period, threshold, path, port } = readiness;
  const delay = app.plan.readinessDelayMs / 1000;
  if (app.lastReply?.body?.includes('"status":"down","state":"draining"')) {
    yield failure(
      'readiness-never-fell',
      `The readiness probe asks ${oneLine(path)}, which answered ${app.lastReply.status} although isReady() was down. Return the result of terminus's check([() => isReady()]).`,
    );
  } else if (app.lastReply) {
    const fix =
      port === app.probePort
        ? 'Have it ask /ready'
        : `Set readinessPath: ${show(path!.split('?')[0])}`;
    yield note(
      'readiness-never-fell',
      `The readiness probe asks ${oneLine(path)}, which still answered "ready" during the shutdown. ${fix}.`,
    );
  }
  if (app.restarts && period * threshold >= delay) {
    yield note(
      'readiness-too-slow',
      `The readiness probe needs up to ${s(period * threshold)} to notice (periodSeconds ${period} × failureThreshold ${threshold}), ` +
        `and readinessDelay is ${s(delay)}. With restartOn the pod is not deleted, so only the probe withdraws it. ` +
        `Set periodSeconds: 1 and failureThreshold: 2${delay > 2 ? '' : ", and readinessDelay: '5s'"}.`,
    );
  }
}

function* judgeSidecars({ sidecars }: Pod, needed: number): Iterable<Finding> {
  for (const { name, preStop } of sidecars) {
    if (!preStop.isAll || preStop.seconds >= needed) continue;
    yield note(
      'sidecar-may-leave',
      `The sidecar ${oneLine(name)} gets SIGTERM after ${s(preStop.seconds)}, and the application may need it for ${s(needed)}. ` +
        'Move it to initContainers, with restartPolicy: Always, so that it stops after the application.',
    );
  }
}
