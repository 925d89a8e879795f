import { ShuttingDownError, UnavailableError } from '../core/errors.js';
import type { Entry } from '../tracking/entry.js';
import { runAs } from '../tracking/origin.js';
import { settlesWithin } from '../util/clock.js';
import { duration, shortDuration, type Duration } from '../util/option-checks.js';
import { sharedController } from '../util/shared-controller.js';
import { oneLine } from '../util/text.js';
import { TimeSlice } from '../util/time-slice.js';
import { Waiters } from '../util/waiters.js';
import { FailureLog } from './failure-log.js';
import { AcceptedTask, TaskQueue } from './accepted-task.js';
import {
  checkSubmission,
  executorSettings,
  type ExecutorSettings,
  type Task,
  type TaskExecutorOptions,
  type TaskOptions,
} from './task-options.js';
import { WaitingRoom } from './waiting-room.js';

/** The error with which an executor refuses a task when its queue is full. A request that throws it gets a 503. */
export class QueueFullError extends UnavailableError {
  override readonly name = 'QueueFullError';
}

/** @internal All executors of the process that have tasks. */
export const busyExecutors = new Set<TaskExecutor>();
/** @internal Listeners that are called when an idle executor gets a task. */
export const busyListeners = new Set<(executor: TaskExecutor) => void>();

/** @internal How a shutdown follows the tasks of an executor. */
export interface TaskFollower {
  /** Makes the entry of a task that is being accepted, or of one that `wasQueued` before the shutdown and starts now. */
  begin(task: AcceptedTask, wasQueued: boolean): Entry;
  /** Is called for a task that has failed although nothing has aborted it. */
  failed(task: AcceptedTask): void;
}

/** One of an executor's concurrent slots. It runs tasks one after the other. */
interface Runner {
  /** The task that is running. Unset between two tasks, while the runner lets the event loop turn. */
  task: AcceptedTask | undefined;
  controller?: AbortController;
}

/**
 * Runs tasks with bounded concurrency, in the order of their arrival. It drains by itself at shutdown,
 * before anything closes. Every task ends as done, failed or abandoned.
 *
 * @example
 * executor.execute((signal) => mail.send(user, signal), { name: 'welcome mail' });
 */
export class TaskExecutor {
  /** @internal */
  readonly settings: ExecutorSettings;
  /** @internal */
  follower: TaskFollower | undefined;
  /** @internal How many tasks have failed although nothing had aborted them. */
  failedCount = 0;

  readonly #queue = new TaskQueue();
  readonly #runners = new Set<Runner>();
  readonly #slice = new TimeSlice();
  readonly #failures: FailureLog;
  readonly #idle = new Waiters();
  readonly #terminated = new Waiters();
  readonly #room = new WaitingRoom(() => this.#freePlaces);
  /** Fires when the running tasks are told to stop. */
  #abort = sharedController();
  /**
   * Set once a shutdown has run out of time. Holds the tasks that were queued then, and those that fail
   * afterwards.
   */
  #abandoned?: AcceptedTask[];
  #isShutdown = false;

  constructor(options?: TaskExecutorOptions) {
    this.settings = executorSettings(options);
    this.#failures = new FailureLog(this.#label);
  }

  /** How many tasks are running. */
  get activeCount(): number {
    return this.#runners.size;
  }

  /** How many tasks are waiting. */
  get queuedCount(): number {
    return this.#queue.size;
  }

  /** Whether the executor refuses new tasks. */
  get isShutdown(): boolean {
    return this.#isShutdown;
  }

  /** Whether the executor is shut down and no task is running. */
  get isTerminated(): boolean {
    return this.#isShutdown && this.isIdle;
  }

  /** @internal */
  get isIdle(): boolean {
    return this.#runners.size === 0;
  }

  /** @internal Whether a task that arrives now finds no room. */
  get isFull(): boolean {
    return this.#freePlaces <= 0;
  }

  get #freePlaces(): number {
    const { concurrency, queueCapacity } = this.settings;
    return Math.max(concurrency - this.#runners.size, 0) + queueCapacity - this.#queue.size;
  }

  get #label(): string {
    return `TaskExecutor ${oneLine(this.settings.name ?? '')}`.trimEnd();
  }

  /**
   * Runs the task, and settles as the task does. Rejects with `ShuttingDownError` or `QueueFullError` if the
   * task is refused.
   */
  submit<T>(task: Task<T>, options?: TaskOptions): Promise<T> {
    try {
      this.#throwIfRefused(task, options);
    } catch (error) {
      return Promise.reject(error);
    }
    return this.#submit(task, options);
  }

  /**
   * @internal Like `submit()`, but it checks no arguments, and waits its turn with the callers of
   * `waitForRoom()` if the task does not fit.
   */
  submitWhenFree<T>(task: Task<T>, options: TaskOptions, isAdmitted = false): Promise<T> {
    const mustWait = this.isFull || (this.#room.hasReservations && !isAdmitted);
    if (!mustWait && !this.#isShutdown) return this.#submit(task, options);
    return this.waitForRoom().then(() => this.submitWhenFree(task, options, true));
  }

  /**
   * Runs the task with no promise for its result. Throws if the task is refused, and logs the error if it
   * fails.
   */
  execute(task: Task, options?: TaskOptions): void {
    this.#throwIfRefused(task, options);
    this.#accept(new AcceptedTask(task, options));
  }

  /**
   * Resolves when one more task fits. Submit that task without delay. Rejects once the executor is shut down.
   */
  waitForRoom(): Promise<void> {
    return this.#isShutdown ? Promise.reject(this.#refusal()) : this.#room.wait();
  }

  /** Resolves when nothing is running or queued. */
  onIdle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : this.#idle.wait();
  }

  /** Refuses new tasks, and finishes the accepted ones. */
  shutdown(): void {
    this.#failures.flush();
    if (this.#isShutdown) return;
    this.#isShutdown = true;
    this.#room.refuseAll(this.#refusal());
    if (this.isIdle) this.#terminated.wake();
  }

  /**
   * Like `shutdown()`, but also aborts the running tasks. The queued tasks are returned, and their promises
   * reject.
   */
  shutdownNow(): Task[] {
    const queued = this.#stop();
    for (const task of queued) task.drop(this.#abort.signal.reason);
    return queued.map(({ fn }) => fn);
  }

  /** Resolves to `true` once the executor is shut down and has finished its tasks, or to `false` after `timeout`. */
  async awaitTermination(timeout: Duration): Promise<boolean> {
    // A small number is accepted here, since it is often what is left of a deadline, and a shutdown is no
    // moment to refuse it.
    const check = typeof timeout === 'number' ? shortDuration : duration;
    const ms = check(timeout, `${this.#label}: the timeout of awaitTermination()`);
    return this.isTerminated || settlesWithin(this.#terminated.wait(), ms);
  }

  /** @internal */
  names(): string[] {
    return [...this.runningTasks(), ...this.#queue].map(({ name }) => name);
  }

  /** @internal Whether any task that is running or queued has an `onAbandoned`. */
  get hasOnAbandoned(): boolean {
    return [...this.runningTasks(), ...this.#queue].some(({ options }) => options?.onAbandoned);
  }

  /** @internal Like `shutdownNow()`, but keeps the unfinished tasks for `takeAbandoned()`. */
  abandon(): void {
    if (this.#abandoned) return;
    for (const { entry } of [...this.runningTasks(), ...this.#queue])
      if (entry) entry.isReported = true;
    this.#abandoned = this.#stop();
    void dropAll([...this.#abandoned], this.#abort.signal.reason);
  }

  /**
   * @internal The tasks that were queued at `abandon()`, that have failed since the abort, or that still run.
   */
  takeAbandoned(): AcceptedTask[] {
    const running = this.runningTasks();
    for (const task of running) {
      task.drop(this.#abort.signal.reason);
      task.entry?.giveUp();
    }
    return [...running, ...(this.#abandoned?.splice(0) ?? [])];
  }

  /** @internal Accepts tasks again, for an application that starts again after a shutdown. */
  reopen(): void {
    this.#isShutdown = false;
    this.#abandoned = undefined;
    this.#abort = sharedController();
  }

  /** @internal */
  runningTasks(): AcceptedTask[] {
    return [...this.#runners].flatMap(({ task }) => task ?? []);
  }

  #refusal(): ShuttingDownError {
    return new ShuttingDownError(`${this.#label} is shut down and takes no more tasks.`);
  }

  #throwIfRefused(task: Task, options: TaskOptions | undefined): void {
    checkSubmission(task, options);
    if (this.#isShutdown) throw this.#failures.refused(this.#refusal());
    if (this.isFull && this.settings.whenFull === 'reject') {
      const full = `${this.#label} is full (queueCapacity: ${this.settings.queueCapacity})`;
      const fix = 'Await waitForRoom() before submitting, or raise queueCapacity';
      throw this.#failures.refused(new QueueFullError(`${full}. ${fix}.`));
    }
  }

  #submit<T>(task: Task<T>, options: TaskOptions | undefined): Promise<T> {
    const accepted = new AcceptedTask(task, options);
    accepted.promise = new Promise((resolve) => (accepted.resolve = resolve));
    this.#accept(accepted);
    return accepted.promise as Promise<T>;
  }

  #accept(task: AcceptedTask): void {
    this.#room.taken();
    if (this.follower) task.entry = this.follower.begin(task, false);
    // Only `whenFull: 'caller-runs'` gets here with a full queue. The task then starts beyond `concurrency`.
    if (this.#runners.size < this.settings.concurrency || this.isFull) void this.#run({ task });
    else this.#queue.push(task);
  }

  async #run(runner: Runner): Promise<void> {
    if (this.#runners.add(runner).size === 1) {
      busyExecutors.add(this);
      for (const listener of busyListeners) listener(this);
    }
    for (let task: AcceptedTask | undefined = runner.task; task; task = this.#next(runner)) {
      // A task that declares a parameter gets a signal of its own, on which it may leave listeners behind.
      // Other tasks share one signal, since a new one costs more than a small task does.
      runner.controller = task.fn.length > 0 ? new AbortController() : undefined;
      const { signal } = runner.controller ?? this.#abort;
      if (this.follower) task.entry ??= this.follower.begin(task, true);
      try {
        const result = await start(task, signal);
        task.resolve?.(result);
      } catch (error) {
        // The callback keeps the task's slot, so that a shutdown waits for it too.
        const reported = this.#fail(task, error);
        if (reported) await reported;
      }
      if (task.entry) {
        task.entry.end();
        task.entry = undefined;
      }
      if (this.#queue.size === 0) continue;
      runner.task = undefined;
      for (let pause; (pause = this.#slice.pause());) await pause;
    }
  }

  /**
   * Gives `runner` the next task. Removes the runner if the queue is empty, or there are more than
   * `concurrency`.
   */
  #next(runner: Runner): AcceptedTask | undefined {
    const task = this.#runners.size <= this.settings.concurrency ? this.#queue.shift() : undefined;
    // A Set's former tables still refer to a deleted runner, which must not keep its last task in memory.
    runner.task = task;
    if (!task) this.#runners.delete(runner);
    this.#room.admit();
    if (this.isIdle && busyExecutors.delete(this)) this.#idle.wake();
    if (this.isTerminated) {
      this.#failures.flush();
      this.#terminated.wake();
    }
    return task;
  }

  /** Returns the promise of `onTaskFailed`, if that is called. */
  #fail(task: AcceptedTask, error: unknown): Promise<void> | undefined {
    const { aborted, reason } = this.#abort.signal;
    if (aborted) task.drop(error);
    else task.reject(error);
    this.#abandoned?.push(task);
    // The abort error of an abandoned task is not logged, since the shutdown reports that task.
    const isOurAbort = aborted && (error === reason || (error as Error)?.cause === reason);
    if (!task.promise && !(isOurAbort && this.#abandoned)) this.#failures.add(task.name, error);
    if (aborted) return undefined;
    this.failedCount++;
    this.follower?.failed(task);
    const { onTaskFailed } = this.settings;
    const report = async (): Promise<void> => void (await onTaskFailed!(error, task.name));
    const logFault = (fault: unknown): void => this.#failures.add('onTaskFailed', fault);
    return onTaskFailed && task.runInAsyncScope(report).catch(logFault);
  }

  #stop(): AcceptedTask[] {
    this.shutdown();
    const error = new ShuttingDownError(`${this.#label} was stopped before the task was done.`);
    const queued: AcceptedTask[] = [];
    for (let task = this.#queue.shift(); task; task = this.#queue.shift()) {
      queued.push(task);
      task.entry?.end();
    }
    this.#abort.abort(error);
    for (const { controller } of this.#runners) controller?.abort(this.#abort.signal.reason);
    return queued;
  }
}

/**
 * Calls the task. A synchronous throw becomes a rejection, so that the task fails after its caller has
 * returned.
 */
function start(task: AcceptedTask, signal: AbortSignal): unknown {
  try {
    const { fn, entry } = task;
    if (!entry) return task.runInAsyncScope(fn, undefined, signal);
    return task.runInAsyncScope(() => runAs(entry, () => fn(signal)));
  } catch (error) {
    return Promise.reject(error);
  }
}

/**
 * Rejects the tasks' promises in time slices. A million rejections at once would take more memory than the
 * queue does, and would block the event loop.
 */
async function dropAll(tasks: readonly AcceptedTask[], error: unknown): Promise<void> {
  const slice = new TimeSlice();
  for (const task of tasks) {
    if (!task.promise) continue;
    task.drop(error);
    await slice.pause();
  }
}
