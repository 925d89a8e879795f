import { listNames, messageOf } from '../util/text.js';
import { TimeSlice } from '../util/time-slice.js';
import type { Job } from './job.js';

/** Enough to keep a database busy, and few enough to take no memory to speak of. */
const MAX_SAVES_AT_ONCE = 1000;
const MAX_ERRORS_KEPT = 10;

/** Calls the `onAbandoned` of tasks, for as long as the time allows. */
export class Rescue {
  readonly #jobs: readonly Job[];
  readonly #saving = new Set<Job>();
  readonly #failed: string[] = [];
  readonly #errors: unknown[] = [];
  #next = 0;

  constructor(
    abandoned: readonly Job[],
    private readonly onSaved: (name: string) => void,
  ) {
    this.#jobs = abandoned.filter(({ options }) => options?.onAbandoned);
  }

  get total(): number {
    return this.#jobs.length;
  }

  /** The tasks that are not saved: those that have failed to be, are being saved, or have yet to be. */
  names(): string[] {
    const unfinished = [...this.#saving, ...this.#jobs.slice(this.#next)];
    return [...this.#failed, ...unfinished.map(({ name }) => name)];
  }

  /** Begins no more once `signal` has fired. Rejects if any has failed. */
  async run(signal: AbortSignal): Promise<void> {
    const slice = new TimeSlice();
    const saveInTurn = async (): Promise<void> => {
      while (this.#next < this.total && !signal.aborted) {
        await (slice.pause() ?? this.#save(this.#jobs[this.#next++]!));
      }
    };
    await Promise.all(Array.from({ length: Math.min(this.total, MAX_SAVES_AT_ONCE) }, saveInTurn));
    if (this.#errors.length === 0) return;
    const message = `not saved: ${listNames(this.#failed)} (${messageOf(this.#errors[0])})`;
    throw new AggregateError(this.#errors, message);
  }

  async #save(job: Job): Promise<void> {
    this.#saving.add(job);
    try {
      await job.runInAsyncScope(job.options!.onAbandoned!);
      this.onSaved(job.name);
    } catch (error) {
      this.#failed.push(job.name);
      if (this.#errors.length < MAX_ERRORS_KEPT) this.#errors.push(error);
    }
    this.#saving.delete(job);
  }
}
