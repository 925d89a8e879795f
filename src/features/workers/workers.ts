import { setInterval } from 'node:timers';
import { Phase, PHASES } from '../../engine/phase.js';
import type { Feature, Host } from '../../lifecycle/feature.js';
import { methodLabel, warnOfRequestScope } from '../../lifecycle/hooks.js';
import type { Provider } from '../../nest-compat/providers.js';
import { InFlight } from '../../tracking/in-flight.js';
import { Origin } from '../../tracking/origin.js';
import { Source } from '../../tracking/source.js';
import { systemClock } from '../../util/clock.js';
import type { MethodName } from '../../util/method-marks.js';
import { MAX_TIMER_MS } from '../../util/option-checks.js';
import { formatMs, messageOf, oneLine } from '../../util/text.js';
import { ignore, onAbort } from '../../util/waiters.js';
import {
  workerMarks,
  type WorkerContext,
  type WorkerSettings,
} from './background-worker.decorator.js';
import { supervise } from './supervise.js';

const workersOf = ({ instance }: Provider): ReadonlyMap<MethodName, WorkerSettings> =>
  workerMarks.on(instance);

/** Starts `@BackgroundWorker` methods once the application is ready, and stops them in their phase. */
export class Workers implements Feature {
  readonly #host: Host;
  readonly #providers: Provider[] = [];
  /** How many of them have been started. */
  #started = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  onProvider(provider: Provider): void {
    if (workersOf(provider).size > 0) this.#providers.push(provider);
  }

  onBuilt(): void {
    warnOfRequestScope(this.#host, (prototype) => workerMarks.on(prototype).keys());
    if (this.#host.state === 'ready') this.onReady();
  }

  onReopen(): void {
    this.#started = 0;
  }

  onReady(): void {
    while (this.#started < this.#providers.length) {
      const provider = this.#providers[this.#started++]!;
      for (const [method, settings] of workersOf(provider)) {
        for (let index = 0; index < settings.instances; index++) {
          this.#start(provider, method, settings, index);
        }
      }
    }
  }

  #start(provider: Provider, method: MethodName, settings: WorkerSettings, index: number): void {
    const { log, sources } = this.#host;
    const owner = provider.instance as Record<MethodName, (context: WorkerContext) => unknown>;
    const name = `${settings.name ?? methodLabel(provider, method)}[${index}]`;
    const label = `Worker ${oneLine(name)}`;
    const signal = this.#host.beginOf(settings.phase);
    const maxRetries = settings.onError === 'retry' ? settings.maxRetries : 0;

    // A worker that waits only for its signal would not keep the process alive.
    const keepAlive = setInterval(ignore, MAX_TIMER_MS);
    if (this.#host.settings.isTesting) keepAlive.unref();
    onAbort(signal, () => keepAlive.close());
    // One that runs on through Drain must not be waited for there, with all that it calls.
    const origin = PHASES.indexOf(settings.phase) > PHASES.indexOf(Phase.Drain) && new Origin();
    const call = (): unknown => owner[method]!({ signal, index });
    const done = supervise(origin ? () => origin.run(call) : call, {
      signal,
      maxRetries,
      clock: systemClock,
      onRetry: (error, retry, waitMs) =>
        log.error(
          `${label} failed: ${messageOf(error)}; retry ${retry} of ${maxRetries} in ${formatMs(waitMs)}`,
          error,
        ),
    }).finally(() => {
      keepAlive.close();
      if (origin) origin.close();
    });

    const options = {
      name,
      phase: settings.phase,
      owner,
      isService: true,
      isListening: () => false,
      stop: () => done,
    };
    const source = sources.add(
      new Source({ ...options, stopName: 'it to return' }, new InFlight()),
    );
    done.then(
      () => {
        if (signal.aborted) return;
        log.info(`${label} has finished`);
        sources.remove(source);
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
