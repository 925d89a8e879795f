import { VARIABLE_PREFIX } from '../../core/settings.js';
import { CLOUD_RUN } from '../../process/platform.js';
import { sleepOf, type Sleep } from './commands.js';
import { fieldsAt, listAt, numberAt, type Fields, type Target } from './manifest.js';
import { absentConfigMapsOf, expand, isShutdownSetting, variablesOf } from './pod-env.js';

/**
 * What a manifest says about one container's shutdown, with Kubernetes' defaults filled in. Times are
 * seconds.
 */
export interface Pod {
  readonly workload: string;
  readonly container: string;
  readonly platform: Target['platform'];
  readonly grace: number;
  readonly preStop: Sleep;
  /** The container's `command` and `args`. */
  readonly command: readonly string[];
  /** If not, the image's own entry point runs, and is given the `args`. */
  readonly hasCommand: boolean;
  readonly stopSignal: string;
  readonly readiness?: Probe;
  readonly sidecars: readonly { readonly name: string; readonly preStop: Sleep }[];
  /** The container's variables that look like shutdown settings. The application is started with them. */
  readonly env: Readonly<Record<string, string>>;
  /**
   * The names of shutdown settings that have a value neither in the manifest nor in the environment of
   * `check`.
   */
  readonly unknownEnv: readonly string[];
  /** The ConfigMaps that are not in the file, and so may set another `timeout`. */
  readonly unreadConfigMaps: readonly string[];
}

export interface Probe {
  readonly period: number;
  readonly threshold: number;
  /** Unset for an `exec` probe. */
  readonly port?: number;
  /** Set for an `httpGet` probe. */
  readonly path?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export const TIMEOUT_VARIABLE = `${VARIABLE_PREFIX}TIMEOUT`;

export function podOf(target: Target, exported: NodeJS.ProcessEnv): Pod {
  const { workload, name, container, pod, platform } = target;
  const variables = variablesOf(target);
  const settings = [...variables].filter(([key, value]) => isShutdownSetting(key, value));
  const others = listAt(pod, 'containers')
    .map((other) => fieldsAt(other) ?? {})
    .filter((other) => other !== container);
  const words = [...listAt(container, 'command'), ...listAt(container, 'args')].map(String);
  return {
    workload,
    container: name,
    platform,
    ...timesOf(target),
    command: words.map((word) => expand(word, variables) ?? word),
    hasCommand: listAt(container, 'command').length > 0,
    stopSignal: String(fieldsAt(container, 'lifecycle')?.stopSignal ?? 'SIGTERM'),
    readiness: readinessProbeOf(container),
    sidecars: others.map((other) => ({ name: String(other.name), preStop: preStopOf(other) })),
    env: Object.fromEntries(
      settings.flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])),
    ),
    unreadConfigMaps:
      variables.get(TIMEOUT_VARIABLE) || exported[TIMEOUT_VARIABLE]
        ? []
        : absentConfigMapsOf(target),
    unknownEnv: settings.flatMap(([key, value]) =>
      (value ?? exported[key]) === undefined ? key : [],
    ),
  };
}

function timesOf({ platform, pod, container }: Target): Pick<Pod, 'grace' | 'preStop'> {
  if (platform === 'Kubernetes') {
    return {
      grace: numberAt(pod, 'terminationGracePeriodSeconds', 30),
      preStop: preStopOf(container),
    };
  }
  // Knative adds a preStop hook of its own, which waits until no request has come for 30 s.
  return platform === 'Knative'
    ? { grace: numberAt(pod, 'timeoutSeconds', 0) || 300, preStop: { seconds: 30, isAll: true } }
    : { grace: CLOUD_RUN.graceMs! / 1000, preStop: { seconds: 0, isAll: true } };
}

/** Unlike the container's command, a hook is read as it stands: Kubernetes expands no `$(NAME)` in a hook. */
function preStopOf(container: Fields): Sleep {
  const hook = fieldsAt(container, 'lifecycle', 'preStop');
  if (hook && !hook.sleep) return sleepOf(listAt(fieldsAt(hook, 'exec'), 'command').map(String));
  return { seconds: numberAt(fieldsAt(hook, 'sleep'), 'seconds', 0), isAll: true };
}

function readinessProbeOf(container: Fields): Probe | undefined {
  const probe = fieldsAt(container, 'readinessProbe');
  if (!probe) return undefined;
  const action =
    fieldsAt(probe, 'httpGet') ?? fieldsAt(probe, 'tcpSocket') ?? fieldsAt(probe, 'grpc');
  const named = listAt(container, 'ports').find(
    (port) => action && fieldsAt(port)?.name === action.port,
  );
  const headers = listAt(action, 'httpHeaders').map((one) => fieldsAt(one) ?? {});
  return {
    // Kubernetes takes 0 to mean the default.
    period: numberAt(probe, 'periodSeconds', 0) || 10,
    threshold: numberAt(probe, 'failureThreshold', 0) || 3,
    port: action && (Number(fieldsAt(named)?.containerPort ?? action.port) || 0),
    path: probe.httpGet ? String(action?.path ?? '').replace(/^\/*/, '/') : undefined,
    headers: Object.fromEntries(headers.map(({ name, value }) => [name, String(value ?? '')])),
  };
}
