import { listNames, messageOf } from '../util/text.js';
import { TimeSlice } from '../util/time-slice.js';
import type { AcceptedTask } from './accepted-task.js';

/** Enough calls at once to keep a database busy, and few enough to take little memory. */
const MAX_SAVES_AT_ONCE = 1000;
const MAX_ERRORS_KEPT = 10;

/** Saves abandoned tasks by calling their `onAbandoned`, for as long as the time allows. */
export class TaskSaver {
  readonly #tasks: readonly AcceptedTask[];
  readonly #saving = new Set<AcceptedTask>();
  readonly #failed: string[] = [];
  readonly #errors: unknown[] = [];
  /** The abandoned tasks that have not been saved, including those that have no `onAbandoned`. */
  readonly unsaved: Set<AcceptedTask>;
  #next = 0;

  constructor(
    abandoned: readonly AcceptedTask[],
    private readonly onSaved: (name: string) => void,
  ) {
    this.unsaved = new Set(abandoned);
    this.#tasks = abandoned.filter(({ options }) => options?.onAbandoned);
  }

  get total(): number {
    return this.#tasks.length;
  }

  /**
   * The names of the tasks that are not saved: their `onAbandoned` has failed, is running, or has not begun.
   */
  names(): string[] {
    const unfinished = [...this.#saving, ...this.#tasks.slice(this.#next)];
    return [...this.#failed, ...unfinished.map(({ name }) => name)];
  }

  /**
   * Calls each `onAbandoned`, but begins no new call once `signal` has fired. Rejects if any call has failed.
   */
  async run(signal: AbortSignal): Promise<void> {
    const slice = new TimeSlice();
    const saveInTurn = async (): Promise<void> => {
      while (this.#next < this.total && !signal.aborted) {
        await (slice.pause() ?? this.#save(this.#tasks[this.#next++]!));
      }
    };
    await Promise.all(Array.from({ length: Math.min(this.total, MAX_SAVES_AT_ONCE) }, saveInTurn));
    if (this.#errors.length === 0) return;
    const message = `not saved: ${listNames(this.#failed)} (${messageOf(this.#errors[0])})`;
    throw new AggregateError(this.#errors, message);
  }

  async #save(task: AcceptedTask): Promise<void> {
    this.#saving.add(task);
    try {
      await task.runInAsyncScope(task.options!.onAbandoned!);
      this.unsaved.delete(task);
      this.onSaved(task.name);
    } catch (error) {
      this.#failed.push(task.name);
      if (this.#errors.length < MAX_ERRORS_KEPT) this.#errors.push(error);
    }
    this.#saving.delete(task);
  }
}
