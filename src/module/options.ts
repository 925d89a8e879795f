import type { InjectionToken } from '@nestjs/common';
import type { GivenOptions, Overrides } from '../core/settings.js';
import { routePath } from '../health/readiness-route.js';
import { INTEGRATIONS, type IntegrationName } from '../integrations/list.js';
import { catchableSignal } from '../process/signals.js';
import * as checks from '../util/option-checks.js';
import type { Duration } from '../util/option-checks.js';
import { readVariables } from './variables.js';

/**
 * The options of `ShutdownModule.forRoot()`. Each also takes the text of an environment variable,
 * such as `'30s'`, `'false'` or `'SIGTERM,SIGINT'`. Empty text means that it is not set.
 *
 * The environment overrides them: `PREDESTROY_TIMEOUT` sets `timeout`, and `PREDESTROY_PROBES_PORT`
 * sets `probes.port`.
 */
export interface ShutdownModuleOptions {
  /**
   * The one deadline, from the begin of a shutdown to the exit. Keep it below the time after which
   * your platform kills the process. Give its unit, as in `'30s'`: a number is milliseconds.
   *
   * @default 25 s; 9 s on Cloud Run; a little below the grace period that pm2 or Railway gives
   */
  readonly timeout?: Duration;
  /**
   * The time that a hung request or job leaves for the hooks. A hung hook leaves a third of it.
   *
   * @default a quarter of `timeout`, 10 s at most
   */
  readonly reserve?: Duration;
  /**
   * How long traffic is still served after readiness has gone down, for a load balancer to notice.
   *
   * @default terminus's `gracefulShutdownTimeoutMs`; else in Kubernetes 5 s, or a quarter of `timeout` if that is less; else 0
   */
  readonly readinessDelay?: Duration;
  /**
   * The route of your readiness probe, as the probe asks for it: with any global prefix. From the
   * trigger on it answers 503. Until then it is untouched.
   *
   * @example '/health'
   */
  readonly readinessPath?: string;
  /**
   * The signals that begin a shutdown.
   *
   * @default ['SIGTERM', 'SIGINT']; none in a testing module
   */
  readonly signals?: readonly string[] | string;
  /**
   * Whether an uncaught exception shuts the application down in order, with exit 1.
   *
   * @default yes, unless another `uncaughtException` listener lets it live on; no in a testing module
   */
  readonly handleCrashes?: boolean | string;
  /** Serves `/ready` and `/live` on a port of their own, until the exit. */
  readonly probes?: { readonly port: number | string };
  /** Restarts when the content of a file changes, after a random wait of up to `jitter`. */
  readonly restartOn?: { readonly files: readonly string[] | string; readonly jitter: Duration };
  readonly http?: {
    /** How long a quiet keep-alive socket may still be used. Default: 500 ms; 0 for `app.close()`. */
    readonly idleGrace?: Duration;
  };
  /** `false` for a name leaves that package alone. */
  readonly integrations?: { readonly [Name in IntegrationName]?: boolean | string };
  /**
   * A shutdown waits for the running calls of providers' `async` methods, for outbound HTTP
   * requests, and for the answers on connections. `false` switches all that off. `ignore` leaves some
   * calls or requests out, by their names in the log.
   *
   * @default true
   * @example { ignore: ['Cache.refresh', 'GET events.example.com'] }
   */
  readonly runningCalls?: boolean | string | { readonly ignore?: readonly string[] | string };
  /**
   * Providers whose `onModuleDestroy` or `beforeApplicationShutdown` stops a consumer and waits for its
   * work. Those hooks then start at the trigger, as on Nest alone, and what the provider injects stays
   * open until they have ended. Give each one's token, or its name. Do not list a provider whose hook
   * closes what others still use.
   *
   * @example [OrderPoller]
   */
  readonly stopFirst?: readonly InjectionToken[] | string;
  /** The file for the report's summary. Default: in Kubernetes `/dev/termination-log`. */
  readonly terminationLog?: string | false;
}

const CHECKS = {
  timeout: checks.longDuration,
  reserve: checks.duration,
  readinessDelay: checks.duration,
  readinessPath: routePath,
  signals: checks.listOf(catchableSignal),
  handleCrashes: checks.boolean,
  probes: checks.group({ port: checks.integer(1, 65_535) }, ['port']),
  restartOn: checks.group({ files: checks.listOf(checks.text), jitter: checks.duration }, [
    'files',
    'jitter',
  ]),
  http: checks.group({ idleGrace: checks.shortDuration }),
  integrations: checks.group(
    Object.fromEntries(INTEGRATIONS.map(({ option }) => [option, checks.boolean])),
  ),
  runningCalls: checks.switchable(checks.group({ ignore: checks.listOf(checks.text) })),
  stopFirst: checks.listOf(
    checks.check<InjectionToken>("a provider's token", (token) =>
      ['function', 'string', 'symbol'].includes(typeof token),
    ),
  ),
  terminationLog(value: unknown, name: string) {
    const given = checks.fromBooleanText(value);
    const isValid = typeof given === 'boolean' || typeof given === 'string';
    return isValid ? given : checks.refuse(name, 'a path or false', value);
  },
};

/** @internal */
export function checkModuleOptions(options: unknown): GivenOptions {
  return checks.checkOptions('ShutdownModule', options, CHECKS);
}

/** @internal */
export function overridesIn(env: NodeJS.ProcessEnv): Overrides {
  return readVariables(env, CHECKS);
}
