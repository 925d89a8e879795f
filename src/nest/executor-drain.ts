import { Phase } from '../engine/phase.js';
import { Stage, type Step } from '../engine/step.js';
import { listNames, messageOf, oneLine } from '../engine/text.js';
import { onAbort, Waiters, type Activity } from '../work/activity.js';
import { InFlight } from '../work/in-flight.js';
import type { Job } from '../work/job.js';
import type { TaskExecutor } from '../work/task-executor.js';
import type { Host } from './extension.js';

/** One executor's part in a shutdown: finish its tasks, or else account for each of them. */
export class ExecutorDrain implements Activity {
  readonly #executor: TaskExecutor;
  readonly #name: string;
  readonly #host: Host;
  readonly #givenUp = new Waiters();
  #hasGivenUp = false;

  constructor(executor: TaskExecutor, token: string, host: Host) {
    this.#executor = executor;
    this.#name = `executor ${executor.settings.name ?? token}`;
    this.#host = host;
    executor.logError = (message, error) =>
      host.log.error(`${message}: ${messageOf(error)}`, error);
  }

  get isIdle(): boolean {
    return this.#hasGivenUp || this.#executor.isIdle;
  }

  async onIdle(): Promise<void> {
    if (!this.isIdle) await Promise.race([this.#executor.onIdle(), this.#givenUp.wait()]);
  }

  /** The executor takes tasks until `settled` resolves, or until its time is up. */
  step(settled: () => Promise<void>): Omit<Step, 'phase' | 'priority'> {
    const executor = this.#executor;
    return {
      name: this.#name,
      timeout: executor.settings.drainTimeout,
      run: async ({ signal }) => {
        const abandoned = new Promise<void>((resolve) =>
          onAbort(signal, () => resolve(executor.abandon())),
        );
        await Promise.race([settled(), abandoned]);
        executor.shutdown();
        await executor.onIdle();
      },
      pending: () => executor.names(),
      giveUp: () => this.#giveUp(),
    };
  }

  #giveUp(): void {
    this.#hasGivenUp = true;
    this.#givenUp.wake();
    const jobs = this.#executor.takeAbandoned();
    if (jobs.length === 0) return;
    const names = listNames(jobs.map(({ name }) => name));
    this.#host.log.error(`${oneLine(this.#name)} abandoned ${jobs.length} of its tasks: ${names}`);
    const toSave = jobs.filter(({ options }) => options?.onAbandoned);
    if (toSave.length > 0) this.#host.addStep(this.#saveStep(toSave));
  }

  #saveStep(jobs: readonly Job[]): Step {
    const saving = new InFlight();
    const save = (job: Job): Promise<unknown> =>
      saving.track(job.name, () => job.runInAsyncScope(job.options!.onAbandoned!));
    return {
      name: `${this.#name} onAbandoned`,
      phase: Phase.Drain,
      priority: 0,
      stage: Stage.Later,
      run: async () => {
        const results = await Promise.allSettled(jobs.map(save));
        const errors = results.flatMap((result) =>
          result.status === 'rejected' ? [result.reason] : [],
        );
        if (errors.length === 0) return;
        const failed = jobs.filter((_, index) => results[index]!.status === 'rejected');
        const names = listNames(failed.map(({ name }) => name));
        throw new AggregateError(errors, `not saved: ${names} (${messageOf(errors[0])})`);
      },
      pending: () => saving.names(),
    };
  }
}
