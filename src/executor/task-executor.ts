import { ShuttingDownError } from '../core/errors.js';
import { settlesWithin } from '../util/clock.js';
import { duration, shortDuration, type Duration } from '../util/option-checks.js';
import { sharedController } from '../util/shared-controller.js';
import { oneLine } from '../util/text.js';
import { TimeSlice } from '../util/time-slice.js';
import { Waiters } from '../util/waiters.js';
import { FailureLog } from './failure-log.js';
import { Job, JobQueue } from './job.js';
import {
  checkSubmission,
  executorSettings,
  type ExecutorSettings,
  type Task,
  type TaskExecutorOptions,
  type TaskOptions,
} from './task-options.js';
import { WaitingRoom } from './waiting-room.js';

/** What a task is refused with when the queue is at its capacity. */
export class QueueFullError extends Error {
  override readonly name = 'QueueFullError';
}

/** @internal All executors of the process that have tasks. */
export const busyExecutors = new Set<TaskExecutor>();
/** @internal Are told when an idle executor gets a task. */
export const onBusy = new Set<(executor: TaskExecutor) => void>();

/** One of the places in which tasks run, one after the other. */
interface Runner {
  /** Unset while it lets the event loop turn. */
  job: Job | undefined;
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

  readonly #queue = new JobQueue();
  readonly #runners = new Set<Runner>();
  readonly #slice = new TimeSlice();
  readonly #failures: FailureLog;
  readonly #idle = new Waiters();
  readonly #terminated = new Waiters();
  readonly #room = new WaitingRoom(() => this.#free);
  /** Fires when the running tasks are told to stop. */
  #abort = sharedController();
  /** Set once a shutdown has run out of time: the tasks that it must account for. */
  #abandoned?: Job[];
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

  /** Whether it refuses new tasks. */
  get isShutdown(): boolean {
    return this.#isShutdown;
  }

  /** Whether it is shut down and no task runs any more. */
  get isTerminated(): boolean {
    return this.#isShutdown && this.isIdle;
  }

  /** @internal */
  get isIdle(): boolean {
    return this.#runners.size === 0;
  }

  /** @internal Whether a task that arrives now finds no room. */
  get isFull(): boolean {
    return this.#free <= 0;
  }

  get #free(): number {
    const { concurrency, queueCapacity } = this.settings;
    return Math.max(concurrency - this.#runners.size, 0) + queueCapacity - this.#queue.size;
  }

  get #label(): string {
    return `TaskExecutor ${oneLine(this.settings.name ?? '')}`.trimEnd();
  }

  /** Settles as the task does. Rejects with `ShuttingDownError` or `QueueFullError` if refused. */
  submit<T>(task: Task<T>, options?: TaskOptions): Promise<T> {
    try {
      this.#admit(task, options);
    } catch (error) {
      return Promise.reject(error);
    }
    const job = new Job(task, options);
    job.promise = new Promise((resolve) => (job.resolve = resolve));
    this.#accept(job);
    return job.promise as Promise<T>;
  }

  /** Fire and forget: throws if the task is refused, and logs it if it fails. */
  execute(task: Task, options?: TaskOptions): void {
    this.#admit(task, options);
    this.#accept(new Job(task, options));
  }

  /** Resolves when one more task fits; submit it without delay. Rejects once it is shut down. */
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

  /** Also aborts the running tasks. The queued ones are returned, and their promises reject. */
  shutdownNow(): Task[] {
    const queued = this.#stop();
    for (const job of queued) job.drop(this.#abort.signal.reason);
    return queued.map(({ task }) => task);
  }

  /** Whether it is shut down and has finished within `timeout`. */
  async awaitTermination(timeout: Duration): Promise<boolean> {
    // A small number is often what is left of a deadline, and this is no moment to refuse it.
    const check = typeof timeout === 'number' ? shortDuration : duration;
    const ms = check(timeout, `${this.#label}: the timeout of awaitTermination()`);
    return this.isTerminated || settlesWithin(this.#terminated.wait(), ms);
  }

  /** @internal */
  names(): string[] {
    return [...this.#runningJobs(), ...this.#queue].map(({ name }) => name);
  }

  /** @internal `shutdownNow()`, with the unfinished tasks kept for `takeAbandoned()`. */
  abandon(): void {
    if (this.#abandoned) return;
    this.#abandoned = this.#stop();
    void dropAll([...this.#abandoned], this.#abort.signal.reason);
  }

  /** @internal The tasks that were queued, that gave up when aborted, or that still run. */
  takeAbandoned(): Job[] {
    const running = this.#runningJobs();
    for (const job of running) job.drop(this.#abort.signal.reason);
    return [...running, ...(this.#abandoned?.splice(0) ?? [])];
  }

  /** @internal For an application that starts again. */
  reopen(): void {
    this.#isShutdown = false;
    this.#abandoned = undefined;
    this.#abort = sharedController();
  }

  #runningJobs(): Job[] {
    return [...this.#runners].flatMap(({ job }) => job ?? []);
  }

  #refusal(): ShuttingDownError {
    return new ShuttingDownError(`${this.#label} is shut down and takes no more tasks.`);
  }

  #admit(task: Task, options: TaskOptions | undefined): void {
    checkSubmission(task, options);
    if (this.#isShutdown) throw this.#refusal();
    if (this.isFull && this.settings.whenFull === 'reject') {
      throw new QueueFullError(
        `${this.#label} is full (queueCapacity: ${this.settings.queueCapacity}). ` +
          'Await waitForRoom() before submitting, or raise queueCapacity.',
      );
    }
  }

  #accept(job: Job): void {
    this.#room.taken();
    if (this.#runners.size < this.settings.concurrency || this.isFull) void this.#run({ job });
    else this.#queue.push(job);
  }

  async #run(runner: Runner): Promise<void> {
    if (this.#runners.add(runner).size === 1) {
      busyExecutors.add(this);
      for (const listener of onBusy) listener(this);
    }
    for (let job: Job | undefined = runner.job; job; job = this.#next(runner)) {
      // A signal of its own lets a task leave listeners behind, but costs more than a small task.
      runner.controller = job.task.length > 0 ? new AbortController() : undefined;
      const { signal } = runner.controller ?? this.#abort;
      try {
        const result = await start(job, signal);
        job.resolve?.(result);
      } catch (error) {
        this.#fail(job, error);
      }
      if (this.#queue.size === 0) continue;
      runner.job = undefined;
      for (let pause; (pause = this.#slice.pause());) await pause;
    }
  }

  /** Gives `runner` the next task, or retires it. */
  #next(runner: Runner): Job | undefined {
    const job = this.#runners.size <= this.settings.concurrency ? this.#queue.shift() : undefined;
    if (job) runner.job = job;
    else this.#runners.delete(runner);
    this.#room.admit();
    if (this.isIdle && busyExecutors.delete(this)) this.#idle.wake();
    if (this.isTerminated) {
      this.#failures.flush();
      this.#terminated.wake();
    }
    return job;
  }

  #fail(job: Job, error: unknown): void {
    const { aborted, reason } = this.#abort.signal;
    if (aborted) job.drop(error);
    else job.reject(error);
    this.#abandoned?.push(job);
    const isOurAbort = aborted && (error === reason || (error as Error)?.cause === reason);
    if (!job.promise && !(isOurAbort && this.#abandoned)) {
      this.#failures.add(job.name, error);
    }
  }

  #stop(): Job[] {
    this.shutdown();
    const error = new ShuttingDownError(`${this.#label} was stopped before the task was done.`);
    const queued: Job[] = [];
    for (let job = this.#queue.shift(); job; job = this.#queue.shift()) {
      queued.push(job);
    }
    this.#abort.abort(error);
    for (const { controller } of this.#runners) controller?.abort(this.#abort.signal.reason);
    return queued;
  }
}

/** A task that throws at once ends like one that rejects: after its caller has returned. */
function start(job: Job, signal: AbortSignal): unknown {
  try {
    return job.runInAsyncScope(job.task, undefined, signal);
  } catch (error) {
    return Promise.reject(error);
  }
}

/** A million rejections at once would take more memory than the queue, and stop the event loop. */
async function dropAll(jobs: readonly Job[], error: unknown): Promise<void> {
  const slice = new TimeSlice();
  for (const job of jobs) {
    if (!job.promise) continue;
    job.drop(error);
    await slice.pause();
  }
}
