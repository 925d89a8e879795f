import { Phase } from '../core/phase.js';
import type { Run } from '../core/run.js';
import type { Source } from '../core/source.js';
import { undecorated, type Provider } from '../nest-compat/providers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Drainable } from '../tracking/activity.js';
import { listNames, oneLine } from '../util/text.js';
import { Waiters } from '../util/waiters.js';
import { Rescue } from './rescue.js';
import { busyExecutors, onBusy, TaskExecutor } from './task-executor.js';

/** The executors that some application drains. */
const claimed = new WeakSet<TaskExecutor>();

/**
 * Makes a source of the object, if it is a `TaskExecutor`.
 *
 * @param isProvider Only a provider refuses tasks after Drain. Any other is its holder's to shut down.
 */
export function drainExecutor(
  { instance, token }: Pick<Provider, 'instance' | 'token'>,
  run: Run,
  isProvider = true,
): void {
  const executor = undecorated(instance);
  if (!(executor instanceof TaskExecutor)) return;
  claimed.add(executor);
  const name = `executor ${executor.settings.name ?? token}`;
  const onSaved = (task: string): void => run.shutdown?.addHandedBack(task);
  run.addSource(
    run.once(executor, () => new ExecutorDrain(executor, name, isProvider, onSaved).asSource()),
  );
}

/**
 * Drains the executors that no search can reach, as in a `#private` field or a closure, once they have
 * a task. Nothing tells whose they are, so this is only for a shutdown that leaves no other application.
 */
export function drainStrayExecutors(run: Run): void {
  if (!processListeners.isExiting && !processListeners.hasOnly(run)) return;
  const drain = (instance: TaskExecutor): unknown =>
    claimed.has(instance) || drainExecutor({ instance, token: 'with no name' }, run, false);
  busyExecutors.forEach(drain);
  onBusy.add(drain);
  void run.ended.then(() => onBusy.delete(drain));
}

/** One executor's part in a shutdown: finish its tasks, or else account for each of them. */
class ExecutorDrain implements Drainable {
  readonly #givenUp = new Waiters();
  #isAborted = false;
  /** Set once it has given up. */
  #rescue?: Rescue;

  constructor(
    private readonly executor: TaskExecutor,
    private readonly name: string,
    private readonly isProvider: boolean,
    private readonly onSaved: (task: string) => void,
  ) {}

  get isIdle(): boolean {
    return this.#rescue !== undefined || this.executor.isIdle;
  }

  async onIdle(): Promise<void> {
    if (!this.isIdle) await Promise.race([this.executor.onIdle(), this.#givenUp.wait()]);
  }

  names(): string[] {
    return this.#rescue ? [] : this.executor.names();
  }

  /** Its tasks cannot be dropped, so a later run waits for those that still run then. */
  takeUnfinished(): string[] {
    return this.executor.names();
  }

  abort(): void {
    // Other work has used up the time. Its holder's hooks may still give it tasks.
    if (this.executor.isIdle && !this.isProvider) return;
    this.#isAborted = true;
    this.executor.abandon();
  }

  giveUp(): string | void {
    if (this.#rescue || !this.#isAborted) return;
    const jobs = this.executor.takeAbandoned();
    this.#rescue = new Rescue(jobs, this.onSaved);
    this.#givenUp.wake();
    if (jobs.length === 0) return;
    const names = listNames(jobs.map(({ name }) => name));
    return `${oneLine(this.name)} abandoned ${jobs.length} of its tasks: ${names}`;
  }

  asSource(): Source {
    const hasTasksToSave = (): boolean => Boolean(this.#rescue?.total);
    return {
      name: this.name,
      phase: Phase.Drain,
      work: this,
      timeout: this.executor.settings.drainTimeout,
      finish: ({ signal }) => this.#finish(signal),
      finishStep: {
        name: `${this.name} onAbandoned`,
        timeout: undefined,
        pending: () => this.#rescue?.names() ?? [],
        get quiet() {
          return !hasTasksToSave();
        },
      },
    };
  }

  async #finish(signal: AbortSignal): Promise<void> {
    if (this.isProvider) this.executor.shutdown();
    await this.#rescue?.run(signal);
  }
}
