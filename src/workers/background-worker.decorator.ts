import { Phase, PHASES } from '../core/phase.js';
import { MethodMarks } from '../util/method-marks.js';
import * as checks from '../util/option-checks.js';

/** What a background worker's method is given. */
export interface WorkerContext {
  /** Fires when the worker's phase begins. The method should then finish its current item, and return. */
  readonly signal: AbortSignal;
  /** Which of the instances this is, from 0. */
  readonly index: number;
}

/** The options of `@BackgroundWorker()`. */
export interface BackgroundWorkerOptions {
  /** Names the worker in the log and the report. Default: `Class.method`. */
  readonly name?: string;
  /** How many calls of the method run side by side. Default: 1. */
  readonly instances?: number;
  /**
   * The phase in which the worker's signal fires. Default: `Phase.Drain`. A worker that polls an outside
   * source should use `Phase.Announce`.
   */
  readonly phase?: Phase | `${Phase}`;
  /**
   * What happens if the method throws. `'shutdown'` (the default) shuts the application down with exit code
   * 1. `'retry'` calls the method again, after a wait that doubles from 200 ms at most up to 30 s.
   */
  readonly onError?: 'shutdown' | 'retry';
  /**
   * With `onError: 'retry'`: how many failures in a row are retried, before the next one shuts the application
   * down. Default: no limit.
   */
  readonly maxRetries?: number;
}

/** @internal */
export type WorkerSettings = BackgroundWorkerOptions &
  Required<Omit<BackgroundWorkerOptions, 'name'>> & { readonly phase: Phase };

/** @internal */
export const workerMarks = new MethodMarks<WorkerSettings>('@BackgroundWorker()');

/**
 * Calls the method once the application is ready. The method should loop until its signal fires.
 *
 * @example
 * ```ts
 * @BackgroundWorker()
 * async relay({ signal }: WorkerContext) {
 *   while (!signal.aborted) await this.sendBatch();
 * }
 * ```
 */
export function BackgroundWorker(options?: BackgroundWorkerOptions): MethodDecorator {
  return workerMarks.decorator((place) => ({
    instances: 1,
    phase: Phase.Drain,
    onError: 'shutdown',
    maxRetries: Infinity,
    ...checks.checkOptions(place, options, {
      name: checks.text,
      instances: checks.integer(1),
      phase: checks.oneOf(PHASES),
      onError: checks.oneOf(['shutdown', 'retry']),
      maxRetries: checks.integer(0, Infinity),
    }),
  }));
}
