// Connects executors to the shutdown. Drain waits for an executor's tasks. If the time runs out, the tasks
// are aborted and given up, and a further step calls their `onAbandoned`.
import { Phase } from '../core/phase.js';
import type { Run } from '../core/run.js';
import type { Source } from '../core/source.js';
import { undecorated, type Provider } from '../nest-compat/providers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Drainable } from '../tracking/activity.js';
import { listNames, oneLine } from '../util/text.js';
import { Waiters } from '../util/waiters.js';
import { TaskSaver } from './task-saver.js';
import { busyExecutors, busyListeners, TaskExecutor } from './task-executor.js';

/** The executors that some application drains. */
const claimed = new WeakSet<TaskExecutor>();

/**
 * Adds the instance to the run as a source, if it is a `TaskExecutor`.
 *
 * @param isProvider Whether the executor is a provider, in which case it refuses tasks after Drain. Any other
 * executor is left for the object that holds it to shut down.
 */
export function addExecutorSource(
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
    run.once(executor, () =>
      new ExecutorDrain(executor, name, isProvider, onSaved).asSource(instance),
    ),
  );
}

/**
 * Drains the executors that the search of providers' fields cannot reach, such as those in a `#private` field
 * or a closure, once they have a task. Nothing tells which application they belong to, so this is done only
 * if the shutdown leaves no other application running.
 */
export function addUnreachableExecutors(run: Run): void {
  if (!processListeners.isExiting && !processListeners.hasOnly(run)) return;
  const drain = (instance: TaskExecutor): unknown =>
    claimed.has(instance) || addExecutorSource({ instance, token: 'with no name' }, run, false);
  busyExecutors.forEach(drain);
  busyListeners.add(drain);
  void run.ended.then(() => busyListeners.delete(drain));
}

/** One executor's part in a shutdown: it waits for the tasks, and accounts for each that does not finish. */
class ExecutorDrain implements Drainable {
  readonly #givenUp = new Waiters();
  #isAborted = false;
  /** Set once the shutdown has given up on the tasks. */
  #saver?: TaskSaver;

  constructor(
    private readonly executor: TaskExecutor,
    private readonly name: string,
    private readonly isProvider: boolean,
    private readonly onSaved: (task: string) => void,
  ) {}

  get isIdle(): boolean {
    return this.#saver !== undefined || this.executor.isIdle;
  }

  async onIdle(): Promise<void> {
    if (!this.isIdle) await Promise.race([this.executor.onIdle(), this.#givenUp.wait()]);
  }

  names(): string[] {
    return this.#saver ? [] : this.executor.names();
  }

  /**
   * An executor cannot forget its tasks, so if the application starts again, its next shutdown waits for
   * those that are still running.
   */
  takeUnfinished(): string[] {
    return this.executor.names();
  }

  abort(): void {
    // An idle executor is not the reason why the time is up. If it is no provider it stays open, since the
    // hooks of the object that holds it may still give it tasks.
    if (this.executor.isIdle && !this.isProvider) return;
    this.#isAborted = true;
    this.executor.abandon();
  }

  giveUp(): string | void {
    if (this.#saver || !this.#isAborted) return;
    const tasks = this.executor.takeAbandoned();
    this.#saver = new TaskSaver(tasks, this.onSaved);
    this.#givenUp.wake();
    if (tasks.length === 0) return;
    const names = listNames(tasks.map(({ name }) => name));
    return `${oneLine(this.name)} abandoned ${tasks.length} of its tasks: ${names}`;
  }

  /** @param subject The executor as providers inject it, which may be a decorator's Proxy. */
  asSource(subject: object): Source {
    const hasTasksToSave = (): boolean => Boolean(this.#saver?.total);
    return {
      name: this.name,
      phase: Phase.Drain,
      work: this,
      timeout: this.executor.settings.drainTimeout,
      finish: ({ signal }) => this.#finish(signal),
      finishStep: {
        name: `${this.name} onAbandoned`,
        timeout: undefined,
        subject,
        hasCallbacks: () => hasTasksToSave() || this.executor.hasOnAbandoned,
        pending: () => this.#saver?.names() ?? [],
        get quiet() {
          return !hasTasksToSave();
        },
      },
    };
  }

  async #finish(signal: AbortSignal): Promise<void> {
    if (this.isProvider) this.executor.shutdown();
    await this.#saver?.run(signal);
  }
}
