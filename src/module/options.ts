import type { InjectionToken } from '@nestjs/common';
import type { GivenOptions, Overrides } from '../core/settings.js';
import { routePath } from '../health/readiness-route.js';
import { INTEGRATION_NAMES, type IntegrationName } from '../integrations/list.js';
import { catchableSignal } from '../process/signals.js';
import * as checks from '../util/option-checks.js';
import type { Duration } from '../util/option-checks.js';
import { readVariables } from './variables.js';

/**
 * The options of `ShutdownModule.forRoot()`. Each option also accepts text, as from an environment variable:
 * `'30s'`, `'false'` or `'SIGTERM,SIGINT'`. Empty text means that the option is not set.
 *
 * Environment variables override the options: `PREDESTROY_TIMEOUT` sets `timeout`, and
 * `PREDESTROY_PROBES_PORT` sets `probes.port`.
 */
export interface ShutdownModuleOptions {
  /**
   * The deadline for the whole shutdown, from its start to the exit. Keep it below the time after which your
   * platform kills the process. Give the unit, as in `'30s'`: a number means milliseconds.
   *
   * @default 25 s; on Docker, Cloud Run, Fly.io, Nomad, Railway and pm2, a little below their grace period
   */
  readonly timeout?: Duration;
  /**
   * Time set aside for clean-up. Requests and jobs are aborted this long before the deadline, so that the
   * hooks can still run. A hook that hangs in Flush or later is aborted when a third of this time is left.
   *
   * @default a quarter of `timeout`, 10 s at most
   */
  readonly reserve?: Duration;
  /**
   * How long requests are still served after the shutdown has begun and readiness fails, so that a load
   * balancer has time to stop sending. Unless it is 0, serving then goes on until no request has come for 2 s,
   * up to half of `timeout`.
   *
   * @default terminus's `gracefulShutdownTimeoutMs`; else in Kubernetes 5 s, or a quarter of `timeout` if that is less; else 0
   */
  readonly readinessDelay?: Duration;
  /**
   * The path that your readiness probe requests, with any global prefix. Once a shutdown has begun, the path
   * answers 503. Until then your own route answers as usual.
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
   * @default yes, unless another `uncaughtException` listener keeps the process alive; no in a testing module
   */
  readonly handleCrashes?: boolean | string;
  /** Serves `/ready` and `/live` on a port of their own, until the exit. */
  readonly probes?: { readonly port: number | string };
  /**
   * Shuts down for a restart when the content of one of `files` changes, after a random wait of up to
   * `jitter`.
   */
  readonly restartOn?: { readonly files: readonly string[] | string; readonly jitter: Duration };
  readonly http?: {
    /**
     * How long an idle keep-alive socket may still be used during a shutdown. Default: 500 ms; 0 for
     * `app.close()`.
     */
    readonly idleGrace?: Duration;
  };
  /** Set an integration to `false`, and the library leaves that package alone. */
  readonly integrations?: { readonly [Name in IntegrationName]?: boolean | string };
  /**
   * A shutdown waits for the running calls of providers' `async` methods, for outbound HTTP requests, and for
   * the answers to queries and commands on connections. `false` switches all of these waits off. `ignore`
   * lists calls or requests not to wait for, by the names that they have in the log.
   *
   * @default true
   * @example { ignore: ['Cache.refresh', 'GET events.example.com'] }
   */
  readonly runningCalls?: boolean | string | { readonly ignore?: readonly string[] | string };
  /**
   * Providers whose `onModuleDestroy` or `beforeApplicationShutdown` stops a consumer and waits for its work.
   * Those hooks then start as soon as the shutdown begins, as they do without this library, and what the
   * provider injects stays open until they have ended. Give each provider's token or name. Do not list a
   * provider whose hook closes something that others still use.
   *
   * @example [OrderPoller]
   */
  readonly stopFirst?: readonly InjectionToken[] | string;
  /** The file to which the report's summary is written. Default: in Kubernetes `/dev/termination-log`. */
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
    Object.fromEntries(INTEGRATION_NAMES.map((name) => [name, checks.boolean])),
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
