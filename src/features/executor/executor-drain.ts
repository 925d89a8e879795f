import { Phase } from '../../engine/phase.js';
import type { Log } from '../../lifecycle/log.js';
import type { Run } from '../../lifecycle/run.js';
import type { Provider } from '../../nest-compat/providers.js';
import type { Drainable } from '../../tracking/activity.js';
import type { Source } from '../../tracking/source.js';
import { listNames, oneLine } from '../../util/text.js';
import { onAbort, Waiters } from '../../util/waiters.js';
import { Rescue } from './rescue.js';
import { TaskExecutor } from './task-executor.js';

/** Makes a source of the provider, if it is a `TaskExecutor`. */
export function drainExecutor(
  { instance, token }: Provider,
  run: Pick<Run, 'addSource' | 'log' | 'shutdown'>,
): void {
  if (!(instance instanceof TaskExecutor)) return;
  const { log } = run;
  instance.logError = (message, error) => log.error(message, error);
  const onSaved = (task: string): void => run.shutdown?.addHandedBack(task);
  run.addSource(new ExecutorDrain(instance, token, log, onSaved).asSource());
}

/** One executor's part in a shutdown: finish its tasks, or else account for each of them. */
class ExecutorDrain implements Drainable {
  readonly #executor: TaskExecutor;
  readonly #name: string;
  readonly #log: Log;
  readonly #givenUp = new Waiters();
  /** Set once it has given up. */
  #rescue?: Rescue;

  constructor(
    executor: TaskExecutor,
    token: string,
    log: Log,
    private readonly onSaved: (task: string) => void,
  ) {
    this.#executor = executor;
    this.#name = `executor ${executor.settings.name ?? token}`;
    this.#log = log;
  }

  get isIdle(): boolean {
    return this.#rescue !== undefined || this.#executor.isIdle;
  }

  async onIdle(): Promise<void> {
    if (!this.isIdle) await Promise.race([this.#executor.onIdle(), this.#givenUp.wait()]);
  }

  names(): string[] {
    return this.#rescue ? [] : this.#executor.names();
  }

  /** Its tasks cannot be dropped, so a later run waits for those that still run then. */
  takeUnfinished(): string[] {
    return this.#executor.names();
  }

  abort(): void {
    this.#executor.abandon();
  }

  giveUp(): void {
    if (this.#rescue) return;
    const jobs = this.#executor.takeAbandoned();
    this.#rescue = new Rescue(jobs, this.onSaved);
    this.#givenUp.wake();
    if (jobs.length === 0) return;
    const names = listNames(jobs.map(({ name }) => name));
    this.#log.failure(`${oneLine(this.#name)} abandoned ${jobs.length} of its tasks: ${names}`);
  }

  asSource(): Source {
    const hasTasksToSave = (): boolean => Boolean(this.#rescue?.total);
    return {
      name: this.#name,
      phase: Phase.Drain,
      work: this,
      timeout: this.#executor.settings.drainTimeout,
      finish: ({ signal }) => this.#finish(signal),
      finishStep: {
        name: `${this.#name} onAbandoned`,
        timeout: undefined,
        pending: () => this.#rescue?.names() ?? [],
        get quiet() {
          return !hasTasksToSave();
        },
      },
    };
  }

  async #finish(signal: AbortSignal): Promise<void> {
    this.#executor.shutdown();
    const rescue = this.#rescue;
    if (!rescue) return;
    onAbort(signal, () => {
      const count = `${rescue.unsaved} of ${rescue.total} abandoned tasks`;
      this.#log.failure(`${oneLine(this.#name)} had not saved ${count} when its time was up`);
    });
    await rescue.run(signal);
  }
}
