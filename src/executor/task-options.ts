import * as checks from '../util/option-checks.js';
import type { Duration } from '../util/option-checks.js';
import { oneLine } from '../util/text.js';

/**
 * A function that an executor runs. The signal fires when a shutdown has no more time for the task, or on
 * `shutdownNow()`.
 */
export type Task<T = unknown> = (signal: AbortSignal) => T | PromiseLike<T>;

/** The options of one task. */
export interface TaskOptions {
  /** Names the task in the log and the report. */
  readonly name?: string;
  /**
   * Called if a shutdown runs out of time before the task is done, and awaited while the database
   * is still open. Save the task here.
   */
  readonly onAbandoned?: () => unknown;
}

/** The options of a `TaskExecutor`. */
export interface TaskExecutorOptions {
  /** Names the executor in the log and the report. */
  readonly name?: string;
  /** How many tasks run at once. Default: 10. */
  readonly concurrency?: number;
  /** How many tasks may wait. Default: 100,000. */
  readonly queueCapacity?: number;
  /** With a full queue, refuse a task (the default), or start it at once, beyond `concurrency`. */
  readonly whenFull?: 'reject' | 'caller-runs';
  /** How long a shutdown waits for this executor. Default: as long as Drain allows. */
  readonly drainTimeout?: Duration;
  /**
   * Is told of each task that throws, for metrics or an error tracker, but not of an abandoned one. It runs in
   * the task's `AsyncLocalStorage` context, and is awaited as a part of the task.
   */
  readonly onTaskFailed?: (error: unknown, taskName: string) => unknown;
}

export type ExecutorSettings = TaskExecutorOptions & { readonly drainTimeout?: number } & Required<
    Pick<TaskExecutorOptions, 'concurrency' | 'queueCapacity'>
  >;

export function executorSettings(options: TaskExecutorOptions | undefined): ExecutorSettings {
  const owner =
    typeof options?.name === 'string' ? `TaskExecutor ${oneLine(options.name)}` : 'TaskExecutor';
  return {
    concurrency: 10,
    queueCapacity: 100_000,
    whenFull: 'reject',
    ...checks.checkOptions(owner, options, {
      name: checks.text,
      concurrency: checks.integer(1, Infinity),
      queueCapacity: checks.integer(0, Infinity),
      whenFull: checks.oneOf(['reject', 'caller-runs']),
      drainTimeout: checks.duration,
      onTaskFailed: checks.callback<TaskExecutorOptions['onTaskFailed']>(),
    }),
  };
}

const checkTask = checks.callback<Task>();
const checkTaskOptions = checks.group({ name: checks.text, onAbandoned: checks.callback() });

export function checkSubmission(task: unknown, options: unknown): void {
  checkTask(task, 'TaskExecutor: the task');
  if (options !== undefined) checkTaskOptions(options, 'TaskExecutor task:');
}
