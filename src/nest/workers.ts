import { systemClock } from '../engine/clock.js';
import { LONGEST_TIMER_MS } from '../engine/option-checks.js';
import { awaitedIn } from '../engine/phase.js';
import { formatMs, messageOf, oneLine } from '../engine/text.js';
import { ignore, onAbort } from '../work/activity.js';
import { supervise } from '../work/supervise.js';
import {
  workerMarks,
  type WorkerContext,
  type WorkerSettings,
} from './background-worker.decorator.js';
import type { Extension, Host } from './extension.js';
import { methodLabel } from './hooks.js';
import type { Provider } from './internals/providers.js';
import type { MethodName } from './method-marks.js';

const workersOf = ({ instance }: Provider): ReadonlyMap<MethodName, WorkerSettings> =>
  workerMarks.on(Object.getPrototypeOf(instance));

/** Starts `@BackgroundWorker` methods once the application is ready, and stops them in their phase. */
export class Workers implements Extension {
  serves = false;
  readonly #host: Host;
  readonly #waiting: Provider[] = [];

  constructor(host: Host) {
    this.#host = host;
  }

  onProviders(providers: readonly Provider[]): void {
    this.#waiting.push(...providers.filter((provider) => workersOf(provider).size > 0));
    if (this.#host.state === 'ready') this.onReady();
  }

  onReady(): void {
    for (const provider of this.#waiting.splice(0)) {
      for (const [method, settings] of workersOf(provider)) {
        for (let index = 0; index < settings.instances; index++) {
          this.#start(provider, method, settings, index);
        }
      }
    }
  }

  #start(provider: Provider, method: MethodName, settings: WorkerSettings, index: number): void {
    const { log } = this.#host;
    const owner = provider.instance as Record<MethodName, (context: WorkerContext) => unknown>;
    const name = `${settings.name ?? methodLabel(provider, method)}[${index}]`;
    const label = `Worker ${oneLine(name)}`;
    const signal = this.#host.beginOf(settings.phase);
    const maxRetries = settings.onError === 'retry' ? settings.maxRetries : 0;
    this.serves = true;

    // A worker that waits only for its signal would not keep the process alive.
    const keepAlive = setInterval(ignore, LONGEST_TIMER_MS);
    onAbort(signal, () => clearInterval(keepAlive));
    const done = supervise(() => owner[method]!({ signal, index }), {
      signal,
      maxRetries,
      clock: systemClock,
      onRetry: (error, retry, waitMs) =>
        log.error(
          `${label} failed: ${messageOf(error)}; retry ${retry} of ${maxRetries} in ${formatMs(waitMs)}`,
          error,
        ),
    }).finally(() => clearInterval(keepAlive));

    const phase = awaitedIn(settings.phase);
    const removeStep = this.#host.addStep({
      name,
      phase,
      priority: 0,
      owner,
      concurrent: true,
      run: () => done,
    });
    done.then(
      () => {
        if (signal.aborted) return;
        log.info(`${label} has finished`);
        removeStep();
      },
      (error: unknown) => {
        // After its signal, the failure is that of its step.
        if (signal.aborted) return;
        log.error(`${label} failed: ${messageOf(error)}`);
        this.#host.exit({ kind: 'crash', error });
      },
    );
  }
}
