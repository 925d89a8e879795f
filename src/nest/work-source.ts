import * as checks from '../engine/option-checks.js';
import type { Duration } from '../engine/option-checks.js';
import { Phase } from '../engine/phase.js';
import type { ShutdownContext } from '../engine/step.js';
import type { Work } from '../work/in-flight.js';

/** Something that brings work into the process: a queue, a topic, a socket, a timer. */
export interface WorkSourceOptions {
  /** Names it in the log and the report. */
  readonly name: string;
  /**
   * When it stops. `Phase.Announce`, the default, is for work that is pulled, and `Phase.Intake` for
   * work that is pushed, which is taken through the readiness delay; both are awaited in Intake.
   * `Phase.Drain` is for work that arises inside the
   * process, and is awaited together with the executors.
   */
  readonly phase?: Phase.Announce | Phase.Intake | Phase.Drain;
  /** Takes no more work. Called when the phase begins, and awaited. */
  readonly stop?: () => unknown;
  /** Called when its work is done, and awaited: commit, flush, disconnect. */
  readonly finish?: (context: ShutdownContext) => unknown;
  /** How long a shutdown waits for all of that. Default: as long as the deadline allows. */
  readonly timeout?: Duration;
}

/** Tells the shutdown which work of a source is in progress. */
export interface WorkSource {
  /** Counts `work` until it settles. A function is given a signal for when its time is up. */
  track<T>(name: string, work: Work<T>): Promise<T>;
  /** Counts work until the result is called. */
  begin(name: string): () => void;
}

/** @internal */
export type SourceSettings = Omit<WorkSourceOptions, 'timeout'> & {
  readonly phase: Phase;
  readonly timeout?: number;
};

/** @internal */
export function sourceSettings(options: WorkSourceOptions): SourceSettings {
  const sourceChecks = {
    name: checks.text,
    phase: checks.oneOf([Phase.Announce, Phase.Intake, Phase.Drain]),
    stop: checks.callback<() => unknown>(),
    finish: checks.callback<(context: ShutdownContext) => unknown>(),
    timeout: checks.positiveDuration,
  };
  return {
    phase: Phase.Announce,
    ...checks.checkOptions('ShutdownService.addSource()', options, sourceChecks, ['name']),
  };
}
