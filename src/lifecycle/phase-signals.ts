import type { Phase } from '../engine/phase.js';
import { sharedController } from '../util/shared-controller.js';

type Moment = Phase | 'trigger';

/** Signals that fire at the trigger, and as each phase begins. They are handed out long before. */
export class PhaseSignals {
  readonly #controllers = new Map<Moment, AbortController>();

  of(moment: Moment): AbortSignal {
    return this.#controllerOf(moment).signal;
  }

  hasFired(moment: Moment): boolean {
    return this.of(moment).aborted;
  }

  fire(moment: Moment): void {
    this.#controllerOf(moment).abort();
  }

  #controllerOf(moment: Moment): AbortController {
    let controller = this.#controllers.get(moment);
    if (!controller) this.#controllers.set(moment, (controller = sharedController()));
    return controller;
  }
}
