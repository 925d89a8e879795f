import { peek } from '../util/shape.js';
import { defineIntegration, type KitHost } from './integration.js';
import { requireMembers } from './members.js';

/** Terminus 12's `HealthCheckExecutor`, or the `GracefulShutdownService` of earlier ones. */
interface Delaying {
  /** Sleeps that long if it is given SIGTERM. */
  beforeApplicationShutdown(signal?: string): unknown;
}

interface HealthCheckExecutor extends Delaying {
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

/** Whether the application has the `probes` option, or injects or has asked our `ShutdownHealthIndicator`. */
function hasOurCheck({ settings, providers }: KitHost): boolean {
  const isInUse = ({ instance }: { instance: object }): unknown => {
    const wasAsked = peek(instance, 'wasAskedIfReady');
    return wasAsked === false ? providers.isInjected(instance) : wasAsked;
  };
  return settings.given.probes !== undefined || providers.all.some(isInUse);
}

/**
 * Terminus answers 503 for the status `shutting_down` as it does for `error`, but logs no error.
 * Version 10 fails a check only for an indicator that throws, and so would answer 200 without this.
 */
function excuseOurIndicator(result: HealthCheckResult): HealthCheckResult {
  const isOurs = (one: Indicators[string]): boolean =>
    one?.status === 'down' && one.state === 'draining';
  const isOnlyFailure =
    Object.values(result.details ?? {}).some(isOurs) &&
    Object.values(result.error ?? {}).every(isOurs);
  return isOnlyFailure ? { ...result, status: 'shutting_down' } : result;
}

/** Up to version 11.0 the option is a field of its own. */
const delayOf = (holder: object): unknown =>
  peek(peek(holder, 'options') ?? holder, 'gracefulShutdownTimeoutMs');

/** It has no rare method, so its log line tells it from an application's class with the same option. */
const isGracefulShutdownService = (instance: object): boolean =>
  delayOf(instance) !== undefined &&
  String(peek(instance, 'constructor')).includes('Timeout reached, shutting down now');

/**
 * Terminus fails its checks and waits in `beforeApplicationShutdown`, when our listeners have long
 * closed. Both are moved to the trigger.
 */
export const terminus = defineIntegration({
  option: 'terminus',
  package: '@nestjs/terminus',
  versions: '10 to 12',
  setUp(kit) {
    function takeDelay(holder: Delaying): void {
      const delay = Number(delayOf(holder));
      if (!(delay > 0)) return;
      // With no listener there is no readiness delay to take the place of its sleep.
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
      takeDelay(executor);
      kit.patch(executor, 'execute', (proceed, args) => {
        // With a readiness check of ours, the other routes may be for liveness, and must stay up.
        executor.isShuttingDown ||= kit.isStopping && !hasOurCheck(kit.host);
        return proceed(...args).then(excuseOurIndicator);
      });
    });

    kit.onInstance<Delaying>(isGracefulShutdownService, takeDelay);
  },
});
