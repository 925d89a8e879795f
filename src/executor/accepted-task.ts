import { AsyncResource } from 'node:async_hooks';
import type { Entry } from '../tracking/entry.js';
import { ignore } from '../util/waiters.js';
import type { Task, TaskOptions } from './task-options.js';

const NO_DESTROY_HOOK = { requireManualDestroy: true };

/**
 * A task that an executor has accepted. It is an AsyncResource so that it runs in the AsyncLocalStorage
 * context of its caller, and not in the context of whichever task ran before it.
 */
export class AcceptedTask extends AsyncResource {
  /** The next task in the `TaskQueue`. */
  next: AcceptedTask | undefined = undefined;
  /** Unset if the task came through `execute()`. */
  promise: Promise<unknown> | undefined = undefined;
  /**
   * Settles `promise`. A queue holds many tasks, so to save memory each keeps no `reject` function, and
   * rejects by resolving with a rejected promise.
   */
  resolve: ((value: unknown) => void) | undefined = undefined;
  /** Only a shutdown gives a task an entry. It is declared only, so that it takes no memory until then. */
  declare entry?: Entry | undefined;

  constructor(
    readonly fn: Task,
    readonly options: TaskOptions | undefined,
  ) {
    super('TaskExecutor', NO_DESTROY_HOOK);
  }

  get name(): string {
    return this.options?.name ?? (this.fn.name || 'task');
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

/** A first-in, first-out queue, as a linked list through `AcceptedTask.next`. */
export class TaskQueue {
  #first: AcceptedTask | undefined;
  #last: AcceptedTask | undefined;
  size = 0;

  push(task: AcceptedTask): void {
    if (this.#last) this.#last.next = task;
    else this.#first = task;
    this.#last = task;
    this.size++;
  }

  shift(): AcceptedTask | undefined {
    const task = this.#first;
    if (!task) return undefined;
    this.#first = task.next;
    task.next = undefined;
    if (--this.size === 0) this.#last = undefined;
    return task;
  }

  *[Symbol.iterator](): Iterator<AcceptedTask> {
    for (let task = this.#first; task; task = task.next) yield task;
  }
}
