import type { Finding } from '../../engine/verdict.js';
import type { Readiness } from '../../process/inspection-file.js';
import { oneLine } from '../../util/text.js';
import { swallowerOf, type Pod } from './pod.js';

/** What is left between the deadline and SIGKILL in the values that are suggested. */
const MARGIN = 5;

/** What the running application has shown. */
export interface Application extends Pick<Readiness, 'plan' | 'isListening' | 'probePort'> {
  /** Whether the route of the liveness probe fails once a shutdown has begun. */
  readonly livenessFalls: boolean;
}

const s = (seconds: number): string => `${Number(seconds.toFixed(2))} s`;

/** Holds an application against its pod. Each finding has its numbers, and the value to set. */
export function judgePod(pod: Pod, app: Application): Finding[] {
  const findings: Finding[] = [];
  const fail = (cause: string, message: string): unknown =>
    findings.push({ cause, fatal: true, message });
  const warn = (cause: string, message: string): unknown =>
    findings.push({ cause, fatal: false, message });
  const { grace, preStop = 0, readiness, liveness } = pod;
  const [timeout, delay] = [app.plan.timeoutMs / 1000, app.plan.readinessDelayMs / 1000];
  const needed = preStop + timeout;
  const fitting = Math.floor(grace - preStop - Math.min(MARGIN, (grace - preStop) / 5));

  if (needed >= grace) {
    fail(
      'grace-too-short',
      `preStop (${s(preStop)}) plus timeout (${s(timeout)}) does not fit the grace period of ${s(grace)}. ` +
        `Set terminationGracePeriodSeconds: ${Math.ceil(needed + MARGIN)}${fitting > 0 ? `, or timeout: '${fitting}s'` : ''}.`,
    );
  } else if (grace - preStop > Math.max(2 * timeout, timeout + 30)) {
    warn(
      'grace-unused',
      `The pod has ${s(grace)} to end, but timeout is ${s(timeout)}, so long jobs are cut that used to finish. ` +
        `Set timeout: '${fitting}s'.`,
    );
  }
  if (pod.preStop === undefined && needed < grace) {
    warn(
      'prestop-unknown',
      `The time of the preStop hook cannot be told. Keep it below ${s(grace - timeout)}.`,
    );
  }

  const swallower = swallowerOf(pod.command);
  if (swallower) {
    fail(
      'signal-swallowed',
      `The container runs ${oneLine(JSON.stringify(pod.command))}, and ${swallower} does not pass SIGTERM on. ` +
        'Set command: ["node", "dist/main.js"], or in a shell script write: exec node dist/main.js',
    );
  }

  if (liveness && app.livenessFalls) {
    fail(
      'liveness-is-readiness',
      `The liveness probe asks ${oneLine(liveness.path)}, which answers 503 from the begin of a shutdown, so the pod ` +
        'can be killed while it drains. Use isReady() in the readiness route only, and give liveness a route without it.',
    );
  }
  // The port of the `probes` option stays open until the exit.
  if (liveness?.port !== undefined && liveness.port !== app.probePort) {
    const { period, threshold } = liveness;
    if (period * (threshold - 1) <= timeout) {
      fail(
        'liveness-can-kill',
        `The liveness probe can kill ${s(period * (threshold - 1))} after the listener has closed (periodSeconds ${period} × ` +
          `(failureThreshold ${threshold} − 1)), and a drain may take ${s(timeout)}. Set failureThreshold: ${Math.floor(timeout / period) + 2}.`,
      );
    }
  }

  if (app.isListening && !readiness) {
    warn(
      'no-readiness-probe',
      'There is no readiness probe, so the pod gets traffic before it is ready, and through a restart(). ' +
        'Add one for a route with isReady(), with periodSeconds: 1 and failureThreshold: 2.',
    );
  } else if (app.isListening && readiness && readiness.period * readiness.threshold >= delay) {
    const { period, threshold } = readiness;
    warn(
      'readiness-too-slow',
      `The readiness probe needs up to ${s(period * threshold)} to notice (periodSeconds ${period} × failureThreshold ${threshold}), ` +
        `and readinessDelay is ${s(delay)}. Set periodSeconds: 1 and failureThreshold: 2${delay > 2 ? '' : ", and readinessDelay: '5s'"}.`,
    );
  }

  for (const sidecar of pod.sidecars) {
    if (sidecar.preStop === undefined || sidecar.preStop >= needed) continue;
    warn(
      'sidecar-may-leave',
      `The sidecar ${oneLine(sidecar.name)} gets SIGTERM after ${s(sidecar.preStop)}, and the application may need it for ${s(needed)}. ` +
        'Move it to initContainers, with restartPolicy: Always, so that it stops after the application.',
    );
  }
  return findings;
}
