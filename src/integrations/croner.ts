import { waitWhile } from '../tracking/entry.js';
import { defineIntegration } from './integration.js';
import type { Members } from './members.js';

interface Cron {
  readonly name?: string;
  isBusy(): boolean;
  /** Its timer calls this, which starts a run if one is due and sets the next timer. */
  _checkTrigger(...args: unknown[]): void;
  /** One run, also for `trigger()`. */
  _trigger(...args: unknown[]): Promise<void>;
}

const CRON: Members<Cron> = { isBusy: 'function', _checkTrigger: 'function', _trigger: 'function' };

/** No timer starts a run after the trigger, and running ones finish. The job is left for its owner to stop. */
export const croner = defineIntegration({
  option: 'croner',
  package: 'croner',
  versions: '6.0 to 11.2',
  setUp(kit) {
    /** The jobs with a run that began before we saw them. */
    const busyWhenFound = new Set<Cron>();
    const scheduled = kit.lazySource({
      name: 'croner',
      stop: () => waitWhile(() => [...busyWhenFound].some((job) => job.isBusy())),
    });

    // One with no `fn` only works out dates.
    kit.onHeld<Cron>(['msToNext', 'schedule', 'pause', 'fn'], CRON, (job, field) => {
      const work = scheduled();
      let skipsRun = false;
      if (job.isBusy()) busyWhenFound.add(job);
      kit.patch(job, '_checkTrigger', (proceed, args) => {
        if (!job.isBusy()) busyWhenFound.delete(job);
        skipsRun = kit.isStopping;
        try {
          proceed(...args);
        } finally {
          skipsRun = false;
        }
      });
      kit.patch(job, '_trigger', (proceed, args) =>
        skipsRun ? Promise.resolve() : work.watch(job.name ?? field, proceed(...args)),
      );
    });
  },
});
