import { intercept } from '../nest/internals/intercept.js';
import type { WorkSource } from '../nest/work-source.js';
import { countPromise } from './count.js';
import { integration, provides } from './integration.js';

type Tick = (...args: unknown[]) => unknown;
type CronJob = { _callbacks?: Tick[] };
type Timer = { _onTimeout?: Tick | null };

interface Explorer {
  wrapFunctionInTryCatchBlocks(method: Tick, instance: object): Tick;
}

interface Registry {
  addCronJob(name: string, job: CronJob): void;
  addInterval(name: string, timer: Timer): void;
  addTimeout(name: string, timer: Timer): void;
}

/** No tick starts after the trigger, and running ones finish. The package clears its timers later. */
export const schedule = integration('schedule', '@nestjs/schedule', (host, knows) => {
  const guarded = new WeakSet<Tick>();
  let source: WorkSource | undefined;

  function guard(name: string, tick: Tick): Tick {
    if (guarded.has(tick)) return tick;
    const ticks = (source ??= host.addSource({ name: 'schedule' }));
    const guardedTick = function (this: unknown, ...args: unknown[]): unknown {
      return host.stopping.aborted ? undefined : countPromise(ticks, name, tick.apply(this, args));
    };
    guarded.add(guardedTick);
    return guardedTick;
  }

  function watchDecorated(explorer: Explorer): void {
    if (!knows(explorer, 'wrapFunctionInTryCatchBlocks')) return;
    intercept(explorer, 'wrapFunctionInTryCatchBlocks', (proceed, [method, instance]) =>
      guard(`${instance.constructor.name}.${method.name}`, proceed(method, instance)),
    );
  }

  function watchDynamic(registry: Registry): void {
    if (!knows(registry, 'addCronJob', 'addInterval', 'addTimeout')) return;
    intercept(registry, 'addCronJob', (proceed, [name, job]) => {
      proceed(name, job);
      job._callbacks &&= job._callbacks.map((tick) => guard(name, tick));
    });
    for (const add of ['addInterval', 'addTimeout'] as const) {
      intercept(registry, add, (proceed, [name, timer]) => {
        proceed(name, timer);
        if (timer?._onTimeout) timer._onTimeout = guard(name, timer._onTimeout);
      });
    }
  }

  return {
    onProvider(provider) {
      if (provides(provider, 'ScheduleModule', 'ScheduleExplorer'))
        watchDecorated(provider.instance as Explorer);
      if (provides(provider, 'ScheduleModule', 'SchedulerRegistry'))
        watchDynamic(provider.instance as Registry);
    },
  };
});
