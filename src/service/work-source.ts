import { ShuttingDownError } from '../core/errors.js';
import { Phase } from '../core/phase.js';
import type { Registry } from '../core/registry.js';
import type { AppRun } from '../core/app-run.js';
import type { FinishContext } from '../core/source.js';
import { InFlight, type Work } from '../tracking/in-flight.js';
import * as checks from '../util/option-checks.js';
import type { Duration } from '../util/option-checks.js';
import { oneLine } from '../util/text.js';

/** Something that brings work into the process: a queue, a topic, a socket, a timer. */
export interface WorkSourceOptions {
  /** Names the source in the log and the report. */
  readonly name: string;
  /**
   * When `stop` is called.
   *
   * - `Phase.Announce`: at once. For work that you fetch, as from a queue.
   * - `Phase.Intake`: after the readiness delay. For work that others send to you.
   * - `Phase.Drain`: together with the executors. For work that arises inside the process.
   *
   * @default Phase.Announce
   */
  readonly phase?: Phase.Announce | Phase.Intake | Phase.Drain | 'announce' | 'intake' | 'drain';
  /** Makes the source stop taking new work. The shutdown awaits the result. */
  readonly stop?: () => unknown;
  /**
   * Commits, flushes or disconnects. It runs as a step of its own, while the database is still open, once the
   * source's work has ended or has run out of time. The context's `drained` is true if the work ended in
   * time, and false if it did not or if `stop` has failed.
   */
  readonly finish?: (context: FinishContext) => unknown;
  /**
   * How long a shutdown waits for `stop` and the work, and then again for `finish`.
   *
   * @default as long as the deadline allows
   */
  readonly timeout?: Duration;
}

/** Tells the shutdown which work of a source is in progress. */
export interface WorkSource {
  /**
   * Counts `work` as in progress until it settles. A function is given a signal that fires when its time is
   * up.
   */
  track<T>(name: string, work: Work<T>): Promise<T>;
  /** Counts a piece of work as in progress until you call the returned function. */
  begin(name: string): () => void;
  /** Removes a source that has gone away. `stop` and `finish` are not called, but its work is still awaited. */
  remove(): void;
  /** @internal */
  readonly work: InFlight;
}

const SOURCE_CHECKS = {
  name: checks.text,
  phase: checks.oneOf([Phase.Announce, Phase.Intake, Phase.Drain]),
  stop: checks.callback<() => unknown>(),
  finish: checks.callback<(context: FinishContext) => unknown>(),
  timeout: checks.positiveDuration,
};

const checkWork = checks.check(
  'a promise or a function',
  (work) => typeof work === 'function' || typeof (work as Promise<unknown>)?.then === 'function',
);

/** @internal */
export function tooLateError(name: string): ShuttingDownError {
  return new ShuttingDownError(`${oneLine(name)} was refused: the shutdown is over.`);
}

/** @internal */
export function track<T>(
  run: AppRun,
  name: string,
  work: Work<T>,
  into = run.sources.tracked,
): Promise<T> {
  checks.text(name, 'track(): the name');
  checkWork(work, `track(): the work named ${oneLine(name)}`);
  return run.state === 'stopped' ? Promise.reject(tooLateError(name)) : into.track(name, work);
}

/** @internal */
export function addSource(
  holder: object,
  { registry, currentRun }: { readonly registry: Registry; readonly currentRun: () => AppRun },
  options: WorkSourceOptions,
): WorkSource {
  const { stop, ...given } = checks.checkOptions(
    'ShutdownService.addSource()',
    options,
    SOURCE_CHECKS,
    ['name'],
  );
  const work = new InFlight();
  let isRemoved = false;
  const source = {
    phase: Phase.Announce,
    ...given,
    work,
    holder,
    stop: stop && (() => stop()),
    finishStep: { hasCallbacks: () => !isRemoved },
  };
  const counter = (): InFlight => (isRemoved ? currentRun().sources.tracked : work);
  registry.addSource(source);
  return {
    work,
    track: (name, task) => track(currentRun(), name, task, counter()),
    begin: (name) => counter().begin(name),
    remove() {
      registry.removeSource(source);
      isRemoved = true;
    },
  };
}
