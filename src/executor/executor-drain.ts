// Connects executors to the shutdown. Drain waits for an executor's tasks. If the time runs out, the tasks
// are aborted and given up, and a further step calls their `onAbandoned`.
import { Phase } from '../core/phase.js';
import type { AppRun } from '../core/app-run.js';
import type { Source } from '../core/source.js';
import { undecorated, type Provider } from '../nest-compat/providers.js';
import { processListeners } from '../process/process-listeners.js';
import type { Drainable, OnBegin } from '../tracking/activity.js';
import { Entry } from '../tracking/entry.js';
import { currentOrigin } from '../tracking/origin.js';
import { listNames, oneLine } from '../util/text.js';
import { Waiters } from '../util/waiters.js';
import type { AcceptedTask } from './accepted-task.js';
import { TaskSaver } from './task-saver.js';
import { busyExecutors, busyListeners, TaskExecutor } from './task-executor.js';

/** The executors that some application drains. */
const claimed = new WeakSet<TaskExecutor>();

/**
 * Adds the instance to the run as a source, if it is a `TaskExecutor`.
 *
 * @param holder The provider that holds the executor in a field, if it is no provider itself. Such an executor is
 * left for its holder to shut down.
 */
export function addExecutorSource(
  { instance, token }: Pick<Provider, 'instance' | 'token'>,
  run: AppRun,
  holder?: object,
): void {
  const executor = undecorated(instance);
  if (!(executor instanceof TaskExecutor)) return;
  claimed.add(executor);
  const name = `executor ${executor.settings.name ?? token}`;
  run.addSource(
    run.once(executor, () => new ExecutorDrain(executor, name, run, instance, holder).source),
  );
}

/**
 * Drains the executors that the search of providers' fields cannot reach, such as those in a `#private` field
 * or a closure, once they have a task. Nothing tells which application they belong to, so this is done only
 * if the shutdown leaves no other application running.
 */
export function addUnreachableExecutors(run: AppRun): void {
  if (!processListeners.isExiting && !processListeners.hasOnly(run)) return;
  const drain = (instance: TaskExecutor): unknown =>
    claimed.has(instance) || addExecutorSource({ instance, token: 'with no name' }, run, instance);
  busyExecutors.forEach(drain);
  busyListeners.add(drain);
  void run.ended.then(() => busyListeners.delete(drain));
}

/** One executor's part in a shutdown: it waits for the tasks, and accounts for each that does not finish. */
class ExecutorDrain implements Drainable {
  readonly source: Source;
  readonly #givenUp = new Waiters();
  /** The names of the tasks that have failed after a hook had closed something. */
  readonly #failedAfterClose: string[] = [];
  readonly #isProvider: boolean;
  #isAborted = false;
  /** Set once the shutdown has given up on the tasks. */
  #saver?: TaskSaver;

  /** @param subject The executor as providers inject it, which may be a decorator's Proxy. */
  constructor(
    private readonly executor: TaskExecutor,
    name: string,
    private readonly run: AppRun,
    subject: object,
    holder: object | undefined,
  ) {
    const hasTasksToSave = (): boolean => Boolean(this.#saver?.total);
    this.#isProvider = !holder;
    this.source = {
      name,
      phase: Phase.Drain,
      work: this,
      subject,
      holder: holder ?? subject,
      timeout: executor.settings.drainTimeout,
      finish: ({ signal }) => this.#finish(signal),
      finishesAgain: true,
      finishStep: {
        name: `${name} onAbandoned`,
        timeout: undefined,
        subject,
        hasCallbacks: () => hasTasksToSave() || executor.hasOnAbandoned,
        pending: () => this.#saver?.names() ?? [],
        get quiet() {
          return !hasTasksToSave();
        },
      },
    };
  }

  get lost(): string[] {
    // The deadline may have come while the tasks were unwinding.
    this.giveUp();
    return [
      ...[...(this.#saver?.unsaved ?? [])].map(({ name }) => name),
      ...this.#failedAfterClose,
    ];
  }

  /** The tasks in the queue get their entries only as they start, since there may be a million. */
  follow(onBegin?: OnBegin): Entry[] {
    const begin = ({ name }: AcceptedTask, wasQueued: boolean): Entry => {
      const entry = new Entry(name);
      if (!wasQueued) entry.origin = currentOrigin();
      onBegin!(entry, wasQueued);
      return entry;
    };
    this.executor.follower = onBegin && { begin, failed: (task) => this.#failed(task) };
    if (!onBegin) return [];
    return this.executor.runningTasks().map((task) => (task.entry = new Entry(task.name)));
  }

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
    // An idle executor is not the reason why the time is up. It stays open, since hooks may still give it tasks.
    if (this.executor.isIdle) return;
    this.#isAborted = true;
    this.executor.abandon();
  }

  giveUp(): string | void {
    if (this.#saver || !this.#isAborted) return;
    const tasks = this.executor.takeAbandoned();
    this.#saver = new TaskSaver(tasks, (name) => this.run.shutdown?.addHandedBack(name));
    this.#givenUp.wake();
    if (tasks.length === 0) return;
    const names = listNames(tasks.map(({ name }) => name));
    return `${oneLine(this.source.name)} abandoned ${tasks.length} of its tasks: ${names}`;
  }

  #failed({ name, entry }: AcceptedTask): void {
    const shutdown = this.run.shutdown!;
    shutdown.addFailedTask();
    if (!shutdown.waits.hasClosed) return;
    this.#failedAfterClose.push(name);
    entry!.isReported = true;
  }

  /** An executor that is a provider refuses tasks once nothing that injects it can have more. */
  async #finish(signal: AbortSignal): Promise<void> {
    const refuse = (): void => this.executor.shutdown();
    if (this.#isProvider) {
      const fed = this.run.shutdown!.waits.whileFed(this.source);
      if (fed) void fed.then(refuse);
      else refuse();
    }
    await this.#saver?.run(signal);
  }
}
