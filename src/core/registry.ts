import type { Run } from './run.js';
import type { Source } from './source.js';
import type { Step } from './step.js';

/**
 * Takes the sources and steps that users and integrations add, and gives them to the current run.
 * Providers are built only once, so it keeps what is added meanwhile, for any later run.
 */
export class Registry {
  /** The providers whose `onModuleDestroy` and `beforeApplicationShutdown` start at the trigger. */
  readonly stopFirst = new WeakSet<object>();
  readonly #currentRun: () => Run;
  readonly #sources = new Set<Source>();
  readonly #steps = new Set<Step>();
  readonly #claimed = new WeakSet<object>();
  /** How many builds of providers are running: the first, and those of lazily loaded modules. */
  #builds = 0;

  constructor(currentRun: () => Run) {
    this.#currentRun = currentRun;
  }

  /** Keeps what is added until the result is called. */
  beginBuild(): () => void {
    this.#builds++;
    return () => void this.#builds--;
  }

  /** Gives a new run all that has been kept. */
  addKeptTo(run: Run): void {
    for (const source of this.#sources) run.addSource(source);
    for (const step of this.#steps) run.addStep(step);
  }

  addSource(source: Source): void {
    if (this.#builds > 0) this.#sources.add(source);
    this.#currentRun().addSource(source);
  }

  removeSource(source: Source): void {
    this.#sources.delete(source);
    this.#currentRun().sources.remove(source);
  }

  /** The result removes it. */
  addStep(step: Step): () => void {
    if (this.#builds > 0) this.#steps.add(step);
    this.#currentRun().addStep(step);
    return () => {
      this.#steps.delete(step);
      this.#currentRun().removeStep(step);
    };
  }

  /** Says that the caller drains this consumer, so that no integration does. */
  claim(consumer: object): void {
    this.#claimed.add(consumer);
    for (const source of this.#currentRun().sources.all) {
      if (source.subject === consumer) this.removeSource(source);
    }
  }

  isClaimed(consumer: object): boolean {
    return this.#claimed.has(consumer);
  }
}
