import { Subject } from 'rxjs';
import type { Engine } from '../engine/engine.js';
import type { ShutdownEvent } from '../engine/events.js';
import type { Phase } from '../engine/phase.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { ShutdownReport } from '../engine/report.js';
import { sharedController } from '../util/shared-controller.js';
import { Waiters } from '../util/waiters.js';
import type { ShutdownState } from './feature.js';

/** A test's hold on a shutdown. While it has one, the process does not exit. */
export interface Rehearsal {
  hold(phase: Phase): Promise<void> | undefined;
  /** Holds nothing back any more. */
  release(): void;
}

/** The state of an application from one start to its end. One that starts again gets a new round. */
export class Round {
  readonly events = new Subject<ShutdownEvent>();
  readonly end = new Waiters();
  readonly ended = this.end.wait();
  readonly #controllers = new Map<Phase | 'trigger', AbortController>();
  /** The errors that have begun the shutdown, or that nothing has caught during it. */
  readonly crashes = new Set<unknown>();
  state: ShutdownState = 'starting';
  /** Whether it was ready when the trigger came. */
  wasReady = false;
  /** Whether traffic was being pushed to it when the trigger came. */
  wasListening = false;
  /** Whether it was a service, as opposed to a script, when the trigger came. */
  wasService = false;
  /** Whether `app.close()` has been called. */
  isAwaited = false;
  /** Set from the trigger on, as is `engine`. */
  reason?: ShutdownReason;
  engine?: Engine;
  report?: ShutdownReport;
  rehearsal?: Rehearsal;
  /** Set for a later round, until the features have been given the options again. */
  needsOptions = false;
  startUpFailure?: ShutdownReason;

  /** What fires at the trigger, or as a phase begins. */
  controllerOf(moment: Phase | 'trigger'): AbortController {
    if (!this.#controllers.has(moment)) this.#controllers.set(moment, sharedController());
    return this.#controllers.get(moment)!;
  }
}
