import { peek } from '../util/shape.js';
import { defineIntegration, type KitHost } from './integration.js';
import { requireMembers } from './members.js';

/**
 * The provider that has the option `gracefulShutdownTimeoutMs`: the `HealthCheckExecutor` in terminus 12, and
 * the `GracefulShutdownService` in earlier versions.
 */
interface DelayHolder {
  /** Sleeps for `gracefulShutdownTimeoutMs` if `signal` is SIGTERM. */
  beforeApplicationShutdown(signal?: string): unknown;
}

interface HealthCheckExecutor extends DelayHolder {
  /** Makes every check answer 503. */
  isShuttingDown: boolean;
  execute(...args: unknown[]): Promise<HealthCheckResult>;
}

type Indicators = Record<string, { readonly status: string; readonly state?: unknown } | undefined>;

interface HealthCheckResult {
  readonly status: string;
  readonly details?: Indicators;
  /** The indicators that have failed the check. */
  readonly error?: Indicators;
}

/**
 * Whether the application has a readiness check of ours: it sets the `probes` option, or it injects or has
 * called our `ShutdownHealthIndicator`.
 */
function hasOurCheck({ settings, providers }: KitHost): boolean {
  const isInUse = ({ instance }: { instance: object }): unknown => {
    const wasAsked = peek(instance, 'wasAskedIfReady');
    return wasAsked === false ? providers.isInjected(instance) : wasAsked;
  };
  return settings.given.probes !== undefined || providers.all.some(isInUse);
}

/**
 * Changes the status to `shutting_down` if our indicator is down for a shutdown, and no other has failed.
 * Terminus answers 503 for that status as it does for `error`, but logs no error. Version 10 fails a check
 * only if an indicator throws, and so would answer 200 without this change.
 */
function markAsShuttingDown(result: HealthCheckResult): HealthCheckResult {
  const isOurs = (one: Indicators[string]): boolean =>
    one?.status === 'down' && one.state === 'draining';
  const isOnlyFailure =
    Object.values(result.details ?? {}).some(isOurs) &&
    Object.values(result.error ?? {}).every(isOurs);
  return isOnlyFailure ? { ...result, status: 'shutting_down' } : result;
}

/**
 * Reads `gracefulShutdownTimeoutMs`. Up to version 11.0 it is a field of the holder, and not of its
 * `options`.
 */
const delayOf = (holder: object): unknown =>
  peek(peek(holder, 'options') ?? holder, 'gracefulShutdownTimeoutMs');

/**
 * The `GracefulShutdownService` has no rare method. So the text of its log line is what tells it from an
 * application's class with the same option.
 */
const isGracefulShutdownService = (instance: object): boolean =>
  delayOf(instance) !== undefined &&
  String(peek(instance, 'constructor')).includes('Timeout reached, shutting down now');

/**
 * Terminus begins to fail its checks, and sleeps, in `beforeApplicationShutdown`. By then we have long closed
 * the listeners. This integration moves both the failing and the delay to the trigger.
 */
export const terminus = defineIntegration({
  option: 'terminus',
  package: '@nestjs/terminus',
  versions: '10 to 12',
  setUp(kit) {
    function takeOverDelay(holder: DelayHolder): void {
      const delay = Number(delayOf(holder));
      if (!(delay > 0)) return;
      // Skip terminus's sleep only if the application was listening. Otherwise there has been no readiness
      // delay to take its place.
      kit.patch(holder, 'beforeApplicationShutdown', (proceed, args) => {
        const { state, shutdown } = kit.host.currentRun();
        return state === 'draining' && shutdown?.wasListening
          ? proceed(undefined)
          : proceed(...args);
      });
      kit.onBuilt(() => (kit.host.settings.terminusDelay = delay));
    }

    kit.onInstance<HealthCheckExecutor>(['executeHealthIndicators'], (executor) => {
      requireMembers(executor, ['isShuttingDown']);
      takeOverDelay(executor);
      kit.patch(executor, 'execute', (proceed, args) => {
        // If the application has a readiness check of ours, its other health routes may be for liveness, and
        // must stay up.
        executor.isShuttingDown ||= kit.isStopping && !hasOurCheck(kit.host);
        kit.host.currentRun().shutdown?.traffic.noteHealthCheck();
        return proceed(...args).then(markAsShuttingDown);
      });
    });

    kit.onInstance<DelayHolder>(isGracefulShutdownService, takeOverDelay);
  },
});
