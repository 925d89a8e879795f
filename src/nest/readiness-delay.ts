import { pause, systemClock } from '../engine/clock.js';
import type { ShutdownEvent } from '../engine/events.js';
import { Phase } from '../engine/phase.js';
import { delaysForReadiness, type ShutdownReason } from '../engine/reason.js';
import { END_OF_PHASE, type Step } from '../engine/step.js';
import type { Extension, Host } from './extension.js';

/** Serves on until the load balancers have noticed that readiness is down. */
export class ReadinessDelay implements Extension {
  readonly #host: Host;
  readonly #others: readonly Extension[];
  #wasReady = false;
  #reason?: ShutdownReason;

  constructor(host: Host, others: readonly Extension[]) {
    this.#host = host;
    this.#others = others;
  }

  onReady(): void {
    this.#wasReady = true;
  }

  onEvent(event: ShutdownEvent): void {
    if (event.type === 'begin') this.#reason = event.reason;
    if (event.type !== 'phase-begin' || event.phase !== Phase.Announce || !this.#applies()) return;
    for (const extension of this.#others) extension.onDelay?.(this.#reason!);
  }

  steps(): Step[] {
    if (!this.#applies()) return [];
    const endsAt = systemClock.now() + this.#host.settings.readinessDelay;
    return [
      {
        name: 'readiness delay',
        phase: Phase.Announce,
        // It counts from the begin of the phase, so all hooks run inside it.
        priority: END_OF_PHASE,
        run: ({ signal }) => pause(endsAt - systemClock.now(), signal),
        pending: () => [],
      },
    ];
  }

  /** Before any trigger, as for a plan, it is assumed that one with a delay will come. */
  #applies(): boolean {
    const isDue = !this.#reason || (this.#wasReady && delaysForReadiness(this.#reason));
    return (
      isDue && this.#host.settings.readinessDelay > 0 && this.#others.some(({ listens }) => listens)
    );
  }
}
