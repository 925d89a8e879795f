import { isDeepStrictEqual } from 'node:util';
import type { Limits } from '../engine/limits.js';
import * as checks from '../engine/option-checks.js';
import type { Duration } from '../engine/option-checks.js';
import { formatMs, show } from '../engine/text.js';
import { catchableSignal } from '../process/signals.js';

export const INTEGRATIONS = [
  'bullmq',
  'schedule',
  'eventEmitter',
  'cqrs',
  'websockets',
  'microservices',
  'clientProxy',
] as const;

export type IntegrationName = (typeof INTEGRATIONS)[number];

export interface ShutdownModuleOptions {
  /** The one deadline, from the trigger to the exit. Default: 25 s, inside Kubernetes' 30 s. */
  readonly timeout?: Duration;
  /** What a hung step leaves for later ones. Default: a quarter of `timeout`, 10 s at most. */
  readonly reserve?: Duration;
  /**
   * How long traffic is still served after readiness has gone down. Default: in Kubernetes 5 s, or a
   * quarter of `timeout` if that is less; elsewhere 0.
   */
  readonly readinessDelay?: Duration;
  /** Default: SIGTERM and SIGINT; none in a testing module. */
  readonly signals?: readonly string[];
  /** Whether an uncaught exception shuts down in order. Default: true; false in a testing module. */
  readonly handleCrashes?: boolean;
  /** Serves `/ready` and `/live` on a port of their own, until the exit. */
  readonly probes?: { readonly port: number | string };
  /** Restarts when the content of a file changes, after a random wait of up to `jitter`. */
  readonly restartOn?: { readonly files: readonly string[]; readonly jitter: Duration };
  readonly http?: {
    /** How long a quiet keep-alive socket may still be used. Default: 500 ms; 0 for `app.close()`. */
    readonly idleGrace?: Duration;
  };
  /** `false` for a name leaves that package alone. */
  readonly integrations?: { readonly [Name in IntegrationName]?: boolean };
  /** The file for the report's summary. Default: in Kubernetes `/dev/termination-log`. */
  readonly terminationLog?: string | false;
}

const CHECKS = {
  timeout: checks.positiveDuration,
  reserve: checks.duration,
  readinessDelay: checks.duration,
  signals: checks.listOf(catchableSignal),
  handleCrashes: checks.boolean,
  probes: checks.group({ port: checks.integer(1, 65_535) }, ['port']),
  restartOn: checks.group({ files: checks.listOf(checks.text), jitter: checks.duration }, [
    'files',
    'jitter',
  ]),
  http: checks.group({ idleGrace: checks.duration }),
  integrations: checks.group(
    Object.fromEntries(INTEGRATIONS.map((name) => [name, checks.boolean])),
  ),
  terminationLog: checks.check<string | false>(
    'a path or false',
    (value) => value === false || (typeof value === 'string' && value !== ''),
  ),
};

/** The options that were given, checked. */
export type GivenOptions = ReturnType<typeof checks.checkOptions<typeof CHECKS>>;

export type Settings = GivenOptions &
  Limits &
  Required<Pick<GivenOptions, 'signals' | 'handleCrashes'>>;

/** Adds the options of one more import of the module to those of the others. */
export function mergeOptions(earlier: GivenOptions, options: unknown): GivenOptions {
  const given = checks.checkOptions('ShutdownModule', options, CHECKS);
  for (const [key, value] of Object.entries(given)) {
    const other = earlier[key as keyof GivenOptions];
    if (other === undefined || isDeepStrictEqual(other, value)) continue;
    throw new Error(
      `ShutdownModule is imported twice, with ${key} ${show(other)} and ${show(value)}. Set it once.`,
    );
  }
  return { ...earlier, ...given };
}

export function settingsOf(given: GivenOptions, isTesting: boolean): Settings {
  const inKubernetes = Boolean(process.env.KUBERNETES_SERVICE_HOST);
  const timeout = given.timeout ?? 25_000;
  const settings = {
    timeout,
    reserve: Math.min(timeout / 4, 10_000),
    readinessDelay: inKubernetes ? Math.min(timeout / 4, 5000) : 0,
    signals: isTesting ? [] : ['SIGTERM', 'SIGINT'],
    handleCrashes: !isTesting,
    terminationLog: inKubernetes && !isTesting && '/dev/termination-log',
    ...given,
  };

  const { reserve, readinessDelay } = settings;
  if (reserve >= timeout) {
    throw new RangeError(
      `ShutdownModule: reserve (${formatMs(reserve)}) must be less than timeout (${formatMs(timeout)}).`,
    );
  }
  if (readinessDelay >= timeout - reserve) {
    throw new RangeError(
      `ShutdownModule: readinessDelay (${formatMs(readinessDelay)}) leaves no time to drain: it must ` +
        `be less than timeout (${formatMs(timeout)}) minus reserve (${formatMs(reserve)}). ` +
        'Raise timeout, and terminationGracePeriodSeconds with it, or lower readinessDelay.',
    );
  }
  return settings;
}
