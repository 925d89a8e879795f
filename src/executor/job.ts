import { AsyncResource } from 'node:async_hooks';
import { ignore } from '../util/waiters.js';
import type { Task, TaskOptions } from './task-options.js';

const NO_DESTROY_HOOK = { requireManualDestroy: true };

/**
 * A task that was accepted. It is an AsyncResource so that it runs in the AsyncLocalStorage context
 * of its caller, and not in that of whichever task ran before it.
 */
export class Job extends AsyncResource {
  /** The next in the queue. */
  next: Job | undefined = undefined;
  /** Unset if the task came through `execute()`. */
  promise: Promise<unknown> | undefined = undefined;
  /** A queue holds many jobs, so each keeps this one function and rejects through it. */
  resolve: ((value: unknown) => void) | undefined = undefined;

  constructor(
    readonly task: Task,
    readonly options: TaskOptions | undefined,
  ) {
    super('TaskExecutor', NO_DESTROY_HOOK);
  }

  get name(): string {
    return this.options?.name ?? (this.task.name || 'task');
  }

  reject(error: unknown): void {
    this.resolve?.(Promise.reject(error));
    this.resolve = undefined;
  }

  /** Rejects without an unhandled rejection, for a caller that has long moved on. */
  drop(error: unknown): void {
    this.promise?.catch(ignore);
    this.reject(error);
  }
}

/** First in, first out. */
export class JobQueue {
  #first: Job | undefined;
  #last: Job | undefined;
  size = 0;

  push(job: Job): void {
    if (this.#last) this.#last.next = job;
    else this.#first = job;
    this.#last = job;
    this.size++;
  }

  shift(): Job | undefined {
    const job = this.#first;
    if (!job) return undefined;
    this.#first = job.next;
    job.next = undefined;
    if (--this.size === 0) this.#last = undefined;
    return job;
  }

  *[Symbol.iterator](): Iterator<Job> {
    for (let job = this.#first; job; job = job.next) yield job;
  }
}
