import { hasMethods, peek } from '../util/shape.js';
import { defineIntegration, type KitHost } from './integration.js';
import type { Members } from './members.js';

/** Terminus 12's `HealthCheckExecutor`, or Terminus 11's `GracefulShutdownService`. */
interface Delaying {
  readonly options?: { readonly gracefulShutdownTimeoutMs?: number | string };
  /** Sleeps that long if it is given SIGTERM. */
  beforeApplicationShutdown(signal?: string): unknown;
}

interface HealthCheckExecutor extends Delaying {
  /** Makes every check answer 503. */
  isShuttingDown: boolean;
  execute(...args: unknown[]): Promise<HealthCheckResult>;
}

interface HealthCheckResult {
  readonly status: string;
  /** The indicators that are down. */
  readonly error?: Record<string, { readonly state?: unknown } | undefined>;
}

/** Whether the application has the `probes` option, or injects or has asked our `ShutdownHealthIndicator`. */
function hasOurCheck({ settings, providers }: KitHost): boolean {
  const isInUse = ({ instance }: { instance: object }): unknown => {
    const wasAsked = peek(instance, 'wasAskedIfReady');
    return wasAsked === false ? providers.isInjected(instance) : wasAsked;
  };
  return settings.given.probes !== undefined || providers.all.some(isInUse);
}

/** Terminus answers 503 for the status `shutting_down` as it does for `error`, but logs no error. */
function excuseOurIndicator(result: HealthCheckResult): HealthCheckResult {
  const down = Object.values(result.error ?? {});
  const isOurs = down.length > 0 && down.every((one) => one?.state === 'draining');
  return isOurs ? { ...result, status: 'shutting_down' } : result;
}

const DELAYING: Members<Delaying> = { beforeApplicationShutdown: 'function' };
const EXECUTOR: Members<HealthCheckExecutor> = {
  ...DELAYING,
  isShuttingDown: 'boolean',
  execute: 'function',
};

/**
 * Terminus fails its checks and waits in `beforeApplicationShutdown`, when our listeners have long
 * closed. Both are moved to the trigger.
 */
export const terminus = defineIntegration({
  option: 'terminus',
  package: '@nestjs/terminus',
  versions: '11 and 12',
  setUp(kit) {
    function takeDelay(holder: Delaying): void {
      const delay = Number(holder.options?.gracefulShutdownTimeoutMs);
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

    kit.onInstance<HealthCheckExecutor>(['executeHealthIndicators'], EXECUTOR, (executor) => {
      takeDelay(executor);
      kit.patch(executor, 'execute', (proceed, args) => {
        // With a readiness check of ours, the other routes may be for liveness, and must stay up.
        executor.isShuttingDown ||= kit.isStopping && !hasOurCheck(kit.host);
        return proceed(...args).then(excuseOurIndicator);
      });
    });

    kit.onInstance<Delaying>(
      (instance) =>
        hasMethods(instance, ['beforeApplicationShutdown']) &&
        Object.hasOwn(Object.getPrototypeOf(instance) ?? {}, 'isEnabled') &&
        peek(peek(instance, 'options'), 'gracefulShutdownTimeoutMs') !== undefined,
      DELAYING,
      takeDelay,
    );
  },
});
