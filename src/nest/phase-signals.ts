import { setMaxListeners } from 'node:events';
import type { ShutdownEvent } from '../engine/events.js';
import type { Phase } from '../engine/phase.js';
import type { Extension } from './extension.js';

/** Signals that fire at the trigger, and as each phase begins. */
export class PhaseSignals implements Extension {
  readonly #controllers = new Map<Phase | 'trigger', AbortController>();

  of(moment: Phase | 'trigger'): AbortSignal {
    return this.#controllerOf(moment).signal;
  }

  onEvent(event: ShutdownEvent): void {
    if (event.type === 'begin') this.#controllerOf('trigger').abort();
    if (event.type === 'phase-begin') this.#controllerOf(event.phase).abort();
  }

  #controllerOf(moment: Phase | 'trigger'): AbortController {
    let controller = this.#controllers.get(moment);
    if (!controller) {
      controller = new AbortController();
      setMaxListeners(0, controller.signal);
      this.#controllers.set(moment, controller);
    }
    return controller;
  }
}
