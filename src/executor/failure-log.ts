import { Log } from '../core/log.js';
import { backgroundClock } from '../util/clock.js';
import { messageOf, oneLine } from '../util/text.js';

const WINDOW_MS = 10_000;
const MAX_PER_WINDOW = 10;

const log = new Log('TaskExecutor');

/**
 * Logs the failures of tasks from `execute()`, which have no promise to reject. The first failures of a burst
 * get a line each, and the others are summed up in one line.
 */
export class FailureLog {
  #count = 0;
  #last?: { readonly name: string; readonly error: unknown };
  #cancel?: () => void;
  #warnedAt = -Infinity;

  constructor(private readonly label: string) {}

  /**
   * Warns of a refused task, once in each window, and returns the error. Nest logs no `HttpException`, so the
   * refusal would otherwise leave no trace, even in the handler of an event.
   */
  refused(error: Error): Error {
    if (backgroundClock.now() - this.#warnedAt < WINDOW_MS) return error;
    this.#warnedAt = backgroundClock.now();
    log.warn(`A task was refused: ${error.message}`);
    return error;
  }

  add(name: string, error: unknown): void {
    this.#cancel ??= backgroundClock.after(WINDOW_MS, () => this.flush());
    if (++this.#count > MAX_PER_WINDOW) this.#last = { name, error };
    else log.error(`${this.label}: ${oneLine(name)} failed: ${messageOf(error)}`, error);
  }

  flush(): void {
    if (this.#last) {
      const { name, error } = this.#last;
      const more = `${this.#count - MAX_PER_WINDOW} more tasks failed`;
      log.error(
        `${this.label}: ${more}. The last was ${oneLine(name)}: ${messageOf(error)}`,
        error,
      );
    }
    this.#cancel?.();
    this.#count = 0;
    this.#last = this.#cancel = undefined;
  }
}
