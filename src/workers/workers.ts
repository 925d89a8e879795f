import { setInterval } from 'node:timers';
import { Log } from '../core/log.js';
import { isBefore, Phase } from '../core/phase.js';
import type { AppRun } from '../core/app-run.js';
import type { Source } from '../core/source.js';
import { methodLabel, prototypeOf, type Provider } from '../nest-compat/providers.js';
import { InFlight } from '../tracking/in-flight.js';
import { Origin } from '../tracking/origin.js';
import { markAsKnown, systemClock } from '../util/clock.js';
import type { MethodName } from '../util/method-marks.js';
import { MAX_TIMER_MS } from '../util/option-checks.js';
import { formatMs, messageOf, oneLine } from '../util/text.js';
import { ignore, onAbort } from '../util/waiters.js';
import {
  workerMarks,
  type WorkerContext,
  type WorkerSettings,
} from './background-worker.decorator.js';
import { supervise } from './supervise.js';

const log = new Log('BackgroundWorker');

/** Starts the `@BackgroundWorker` methods of these providers, unless this run has started them. */
export function startWorkers(providers: readonly Provider[], run: AppRun): void {
  for (const provider of providers) {
    const workers = workerMarks.on(prototypeOf(provider));
    if (workers.size === 0) continue;
    run.once(provider, () => {
      for (const [method, settings] of workers) {
        for (let index = 0; index < settings.instances; index++) {
          start(provider, method, settings, index, run);
        }
      }
    });
  }
}

function start(
  provider: Provider,
  method: MethodName,
  settings: WorkerSettings,
  index: number,
  run: AppRun,
): void {
  const owner = provider.instance as Record<MethodName, (context: WorkerContext) => unknown>;
  const suffix = settings.instances > 1 ? `[${index}]` : '';
  const name = (settings.name ?? methodLabel(provider, method)) + suffix;
  const label = `Worker ${oneLine(name)}`;
  const signal = run.signals.of(settings.phase);
  const maxRetries = settings.onError === 'retry' ? settings.maxRetries : 0;
  const ofMax = maxRetries < Infinity ? ` of ${maxRetries}` : '';

  // A worker that waits only for its signal would not keep the process alive.
  const keepAlive = markAsKnown(setInterval(ignore, MAX_TIMER_MS));
  if (run.settings.isTesting) keepAlive.unref();
  onAbort(signal, () => keepAlive.close());
  // A worker that is stopped after Drain must not keep Drain waiting with its calls. They are awaited only if it
  // leaves them running when it returns.
  const origin = isBefore(Phase.Drain, settings.phase) ? new Origin('worker') : undefined;
  const call = (): unknown => owner[method]!({ signal, index });
  const done = supervise(origin ? () => origin.run(call) : call, {
    signal,
    maxRetries,
    clock: systemClock,
    onRetry: (error, retry, waitMs) =>
      log.error(
        `${label} failed: ${messageOf(error)}; retry ${retry}${ofMax} in ${formatMs(waitMs)}`,
        error,
      ),
  }).finally(() => {
    keepAlive.close();
    origin?.release();
    origin?.close(run.ended);
  });

  const source: Source = {
    name,
    phase: settings.phase,
    work: new InFlight(),
    owner,
    isListening: () => false,
    stop: () => done,
    stopName: 'it to return',
    waitName: `the worker ${name} to return`,
  };
  run.addSource(source);
  done.then(
    () => {
      if (signal.aborted) return;
      log.info(`${label} has finished`);
      run.sources.remove(source);
    },
    (error: unknown) => {
      // After the signal, the worker's shutdown step awaits `done`, and reports the failure.
      if (signal.aborted) return;
      log.error(`${label} failed: ${messageOf(error)}`);
      run.exit({ kind: 'crash', error });
    },
  );
}
