import { markAsKnown } from '../util/clock.js';
import { classNameOf, isObject } from '../util/shape.js';
import { asText } from '../util/text.js';
import { defineIntegration } from './integration.js';
import { addSchedule, type Schedule } from './schedule-source.js';

type Tick = (...args: unknown[]) => unknown;

/** A job of the `cron` package, versions 3 and 4. */
interface CronJob {
  _callbacks?: Tick[];
  addCallback?(callback: Tick): void;
}

interface Explorer {
  /** Creates the function that is scheduled for a decorated method. */
  wrapFunctionInTryCatchBlocks(method: Tick, instance: object): Tick;
}

interface SchedulerRegistry {
  addCronJob(name: unknown, job: CronJob): void;
  /** Node calls a timer's `_onTimeout`. A fake timer has none. */
  addInterval(name: unknown, timer?: { _onTimeout?: Tick | null }): void;
  addTimeout: SchedulerRegistry['addInterval'];
}

/**
 * Once the requests have ended, no tick starts, and running ticks finish. @nestjs/schedule clears its timers
 * later.
 */
export const schedule = defineIntegration({
  option: 'schedule',
  package: '@nestjs/schedule',
  timersIn: ['cron'],
  versions: '4 to 12',
  setUp(kit) {
    const guarded = new WeakSet<Tick>();
    /** Added when the `SchedulerRegistry` is found. The explorer injects the registry, and so is found later. */
    let source: Schedule | undefined;

    /**
     * Patches the tick in `holder[key]`, so that it is counted, and is skipped once the schedule has stopped.
     * A tick that has already been patched by another route is left alone.
     *
     * @param provider The provider whose tick it is. A tick that was added by hand may belong to any provider
     * that injects the registry, so the registry stands in for that.
     */
    function guard<Key extends PropertyKey>(
      name: unknown,
      holder: { [K in Key]?: Tick | null },
      key: Key,
      provider: object,
    ): void {
      const tick = holder[key];
      if (typeof tick !== 'function' || guarded.has(tick)) return;
      const { work, runTick } = source!;
      kit.patch(holder as Record<string, Tick>, String(key), (proceed, args) =>
        runTick(provider, () => work.watch(asText(name), proceed(...args))),
      );
      guarded.add(holder[key]!);
    }

    kit.onInstance<Explorer>(['lookupSchedulers'], (explorer) => {
      kit.patch(explorer, 'wrapFunctionInTryCatchBlocks', (proceed, [method, instance]) => {
        const made = { tick: proceed(method, instance) };
        guard(`${classNameOf(instance)}.${method.name}`, made, 'tick', instance);
        return made.tick;
      });
    });

    kit.onInstance<SchedulerRegistry>(['addCronJob', 'getCronJobs', 'doesExist'], (registry) => {
      source ??= addSchedule(kit, 'schedule');
      kit.patch(registry, 'addCronJob', (proceed, [name, job]) => {
        proceed(name, job);
        if (!Array.isArray(job._callbacks)) return;
        const guardAll = (): void =>
          job._callbacks?.forEach((_, index, ticks) => guard(name, ticks, index, registry));
        guardAll();
        kit.attempt(() => kit.patch(job, 'addCallback', (add, args) => (add(...args), guardAll())));
      });
      for (const add of ['addInterval', 'addTimeout'] as const) {
        kit.patch(registry, add, (proceed, [name, timer]) => {
          proceed(name, timer);
          if (isObject(timer)) guard(name, markAsKnown(timer), '_onTimeout', registry);
        });
      }
    });
  },
});
