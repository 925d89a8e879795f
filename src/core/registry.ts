import type { AppRun } from './app-run.js';
import type { Source } from './source.js';
import type { Step } from './step.js';

/**
 * Takes the sources and steps that users and integrations add, and gives them to the current run. What is
 * added while providers are being built is also kept for later runs, because a testing module that starts
 * again does not build its providers again.
 */
export class Registry {
  /** The providers whose `onModuleDestroy` and `beforeApplicationShutdown` start at the trigger. */
  readonly stopFirst = new WeakSet<object>();
  readonly #currentRun: () => AppRun;
  readonly #sources = new Set<Source>();
  readonly #steps = new Set<Step>();
  readonly #claimed = new WeakSet<object>();
  /** How many builds of providers are running: the application's own, and those of lazily loaded modules. */
  #builds = 0;

  constructor(currentRun: () => AppRun) {
    this.#currentRun = currentRun;
  }

  /** Notes that providers are being built. What is added is kept until the returned function is called. */
  beginBuild(): () => void {
    this.#builds++;
    return () => void this.#builds--;
  }

  /** Gives a new run the sources and steps that have been kept. */
  addKeptTo(run: AppRun): void {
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

  /** Adds a step, and returns a function that removes the step. */
  addStep(step: Step): () => void {
    if (this.#builds > 0) this.#steps.add(step);
    this.#currentRun().addStep(step);
    return () => {
      this.#steps.delete(step);
      this.#currentRun().removeStep(step);
    };
  }

  /** Notes that the caller drains this consumer itself, so that no integration drains it too. */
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
