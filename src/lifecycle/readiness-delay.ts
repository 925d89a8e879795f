import { Phase } from '../engine/phase.js';
import { delaysForReadiness } from '../engine/reason.js';
import { pause, systemClock } from '../util/clock.js';
import type { Coordinator } from './coordinator.js';
import type { Feature } from './feature.js';
import { SEQUENCE } from './sequence.js';

/** Serves on until the load balancers have noticed that readiness is down. */
export function readinessDelay(coordinator: Coordinator): Feature {
  const { settings, sources } = coordinator;

  function applies(): boolean {
    const { reason, wasReady } = coordinator.round;
    // Before any trigger, as for a plan, it is assumed that one with a delay will come.
    const isDue =
      !reason || (wasReady && delaysForReadiness(reason) && !settings.isFromDeveloper(reason));
    return isDue && settings.limits.readinessDelay > 0 && sources.isListening;
  }

  return {
    onPhase(phase) {
      if (phase !== Phase.Announce || !applies()) return;
      for (const feature of coordinator.features) feature.onDelay?.(coordinator.reason!);
    },
    steps() {
      if (!applies()) return [];
      const endsAt = systemClock.now() + settings.limits.readinessDelay;
      return [
        {
          name: 'readiness delay',
          ...SEQUENCE.readinessDelay,
          run: ({ signal }) => pause(endsAt - systemClock.now(), signal),
          pending: () => [],
        },
      ];
    },
  };
}
