import type { InFlight } from '../tracking/in-flight.js';
import type { Source } from '../tracking/source.js';
import { classNameOf } from '../util/shape.js';
import { asText } from '../util/text.js';
import { defineIntegration } from './integration.js';

type Tick = (...args: unknown[]) => unknown;

/** Of the `cron` package, versions 3 and 4. */
interface CronJob {
  _callbacks?: Tick[];
  addCallback?(callback: Tick): void;
}

interface Explorer {
  /** Makes the tick of each decorated method. */
  wrapFunctionInTryCatchBlocks(method: Tick, instance: object): Tick;
}

interface Registry {
  addCronJob(name: unknown, job: CronJob): void;
  /** Node calls a timer's `_onTimeout`. A fake timer has none. */
  addInterval(name: unknown, timer?: { _onTimeout?: Tick | null }): void;
  addTimeout: Registry['addInterval'];
}

/** No tick starts after the trigger, and running ones finish. The package clears its timers later. */
export const schedule = defineIntegration({
  option: 'schedule',
  package: '@nestjs/schedule',
  versions: '6 and 12',
  setUp(kit) {
    const guarded = new WeakSet<Tick>();
    let source: Source<InFlight> | undefined;

    /** Patches `holder[key]`, unless that tick has come by another way and is patched already. */
    function guard<Key extends PropertyKey>(
      name: unknown,
      holder: { [K in Key]?: Tick | null },
      key: Key,
    ): void {
      const tick = holder[key];
      if (typeof tick !== 'function' || guarded.has(tick)) return;
      // Only an application that schedules something is a service, so the source comes this late.
      source ??= kit.addSource({ name: 'schedule' });
      // The run may be a later one than that of the first tick.
      kit.registry.addSource(source);
      const { work } = source;
      kit.patch(holder as Record<string, Tick>, String(key), (proceed, args) =>
        kit.isStopping ? undefined : work.watch(asText(name), proceed(...args)),
      );
      guarded.add(holder[key]!);
    }

    kit.onInstance<Explorer>(['lookupSchedulers'], (explorer) => {
      kit.patch(explorer, 'wrapFunctionInTryCatchBlocks', (proceed, [method, instance]) => {
        const made = { tick: proceed(method, instance) };
        guard(`${classNameOf(instance)}.${method.name}`, made, 'tick');
        return made.tick;
      });
    });

    kit.onInstance<Registry>(['addCronJob', 'getCronJobs', 'doesExist'], (registry) => {
      kit.patch(registry, 'addCronJob', (proceed, [name, job]) => {
        proceed(name, job);
        if (!Array.isArray(job._callbacks)) return;
        const guardAll = (): void =>
          job._callbacks?.forEach((_, index, ticks) => guard(name, ticks, index));
        guardAll();
        kit.attempt(() => kit.patch(job, 'addCallback', (add, args) => (add(...args), guardAll())));
      });
      for (const add of ['addInterval', 'addTimeout'] as const) {
        kit.patch(registry, add, (proceed, [name, timer]) => {
          proceed(name, timer);
          if (timer) guard(name, timer, '_onTimeout');
        });
      }
    });
  },
});
