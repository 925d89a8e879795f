import type { Extension, Host } from '../nest/extension.js';

/** Terminus waits in `beforeApplicationShutdown`, when the listeners have long closed. */
export function warnOfTerminusDelay(host: Host): Extension {
  return {
    onProviders(providers) {
      const delay = providers
        .filter(({ moduleName }) => moduleName === 'TerminusModule')
        .map(
          ({ instance }) =>
            (instance as { gracefulShutdownTimeoutMs?: number }).gracefulShutdownTimeoutMs,
        )
        .find((ms) => ms !== undefined && ms > 0);
      if (delay === undefined) return;
      host.log.warn(
        `Terminus's gracefulShutdownTimeoutMs (${delay}) only adds dead time: it runs after the ` +
          "listeners have closed. Remove it, and set ShutdownModule's readinessDelay instead.",
      );
    },
  };
}
