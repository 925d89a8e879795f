import { waitWhile } from '../tracking/entry.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';
import { addSchedule } from './schedule-source.js';

interface Cron {
  readonly name?: string;
  isBusy(): boolean;
  /** Its timer calls this, which starts a run if one is due and sets the next timer. */
  _checkTrigger(...args: unknown[]): void;
  /** One run, also for `trigger()`. */
  _trigger(...args: unknown[]): Promise<void>;
}

/**
 * No timer starts a run once the requests have ended, and running ones finish. The job is left for
 * its owner to stop.
 */
export const croner = defineIntegration({
  option: 'croner',
  package: 'croner',
  versions: '6.0 to 11.2',
  setUp(kit) {
    // One with no `fn` only works out dates.
    kit.onHeld<Cron>(['msToNext', 'schedule', 'pause', 'fn'], (job, field) => {
      requireMembers(job, ['isBusy()']);
      // Only polling shows the end of a run that began before we saw the job.
      const { work, isStopped } = addSchedule(kit, `croner ${job.name ?? field}`, () =>
        waitWhile(() => job.isBusy()),
      );
      let skipsRun = false;
      kit.patch(job, '_checkTrigger', (proceed, args) => {
        skipsRun = isStopped();
        try {
          proceed(...args);
        } finally {
          skipsRun = false;
        }
      });
      kit.patch(job, '_trigger', (proceed, args) =>
        skipsRun ? Promise.resolve() : work.watch('run', proceed(...args)),
      );
    });
  },
});
