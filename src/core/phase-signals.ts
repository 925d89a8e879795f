import { sharedController } from '../util/shared-controller.js';
import { PHASES, type Phase } from './phase.js';

type Moment = Phase | 'trigger';
const MOMENTS: readonly Moment[] = ['trigger', ...PHASES];

/**
 * Abort signals that fire at the trigger and as each phase begins. They are handed out long before a
 * shutdown.
 */
export class PhaseSignals {
  readonly #controllers = new Map(MOMENTS.map((moment) => [moment, sharedController()]));

  of(moment: Moment): AbortSignal {
    return this.#controllers.get(moment)!.signal;
  }

  hasFired(moment: Moment): boolean {
    return this.of(moment).aborted;
  }

  fire(moment: Moment): void {
    this.#controllers.get(moment)!.abort();
  }
}
