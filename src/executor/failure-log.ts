import { Log } from '../core/log.js';
import { backgroundClock } from '../util/clock.js';
import { messageOf, oneLine } from '../util/text.js';

const WINDOW_MS = 10_000;
const MAX_PER_WINDOW = 10;

/**
 * Logs the failures of tasks from `execute()`, which have no promise to reject. The first failures of a burst
 * get a line each, and the others are summed up in one line.
 */
export class FailureLog {
  readonly #label: string;
  #count = 0;
  #last?: { readonly name: string; readonly error: unknown };
  #cancel?: () => void;

  constructor(label: string) {
    this.#label = label;
  }

  add(name: string, error: unknown): void {
    this.#cancel ??= backgroundClock.after(WINDOW_MS, () => this.flush());
    if (++this.#count > MAX_PER_WINDOW) this.#last = { name, error };
    else new Log().error(`${this.#label}: ${oneLine(name)} failed: ${messageOf(error)}`, error);
  }

  flush(): void {
    if (this.#last) {
      const { name, error } = this.#last;
      const more = `${this.#count - MAX_PER_WINDOW} more tasks failed`;
      new Log().error(
        `${this.#label}: ${more}. The last was ${oneLine(name)}: ${messageOf(error)}`,
        error,
      );
    }
    this.#cancel?.();
    this.#count = 0;
    this.#last = this.#cancel = undefined;
  }
}
