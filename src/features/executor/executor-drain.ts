import { Phase } from '../../engine/phase.js';
import type { ShutdownContext } from '../../engine/step.js';
import type { Feature, Host } from '../../lifecycle/feature.js';
import type { Drainable } from '../../tracking/activity.js';
import { Source } from '../../tracking/source.js';
import { listNames, oneLine } from '../../util/text.js';
import { onAbort, Waiters } from '../../util/waiters.js';
import { explainUnknownExecutor } from './executor-token.js';
import { Rescue } from './rescue.js';
import { TaskExecutor } from './task-executor.js';

/** Makes a source of each `TaskExecutor` that is a provider. */
export function executors(host: Host): Feature {
  const drains: ExecutorDrain[] = [];
  return {
    onProvider({ instance, token }) {
      if (instance instanceof TaskExecutor) drains.push(new ExecutorDrain(instance, token, host));
    },
    explain: (error) => explainUnknownExecutor(error, host.providers.tokens),
    onReopen: () => drains.forEach((drain) => drain.reopen()),
  };
}

/** One executor's part in a shutdown: finish its tasks, or else account for each of them. */
class ExecutorDrain implements Drainable {
  readonly #executor: TaskExecutor;
  readonly #name: string;
  readonly #host: Host;
  readonly #givenUp = new Waiters();
  /** Set once it has given up. */
  #rescue?: Rescue;

  constructor(executor: TaskExecutor, token: string, host: Host) {
    this.#executor = executor;
    this.#name = `executor ${executor.settings.name ?? token}`;
    this.#host = host;
    const { log } = host;
    executor.logError = (message, error) => log.error(message, error);
    const options = {
      name: this.#name,
      phase: Phase.Drain,
      timeout: executor.settings.drainTimeout,
      finish: ({ signal }: ShutdownContext) => this.#finish(signal),
      finishStep: () => this.#finishStep(),
    };
    host.sources.add(new Source(options, this));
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

  unfinished(): string[] {
    return this.#executor.names();
  }

  abort(): void {
    this.#executor.abandon();
  }

  giveUp(): void {
    if (this.#rescue) return;
    const jobs = this.#executor.takeAbandoned();
    this.#rescue = new Rescue(jobs);
    this.#givenUp.wake();
    if (jobs.length === 0) return;
    const names = listNames(jobs.map(({ name }) => name));
    this.#host.log.failure(
      `${oneLine(this.#name)} abandoned ${jobs.length} of its tasks: ${names}`,
    );
  }

  reopen(): void {
    this.#rescue = undefined;
    this.#executor.reopen();
  }

  #finishStep(): object {
    const hasTasksToSave = (): boolean => Boolean(this.#rescue?.total);
    return {
      name: `${this.#name} onAbandoned`,
      timeout: undefined,
      pending: () => this.#rescue?.names() ?? [],
      get quiet() {
        return !hasTasksToSave();
      },
    };
  }

  async #finish(signal: AbortSignal): Promise<void> {
    this.#executor.shutdown();
    const rescue = this.#rescue;
    if (!rescue) return;
    onAbort(signal, () => {
      const count = `${rescue.unsaved} of ${rescue.total} abandoned tasks`;
      this.#host.log.failure(`${oneLine(this.#name)} had not saved ${count} when its time was up`);
    });
    await rescue.run(signal);
  }
}
