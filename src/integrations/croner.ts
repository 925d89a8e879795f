import { waitWhile } from '../tracking/entry.js';
import { defineIntegration } from './integration.js';
import { requireMembers } from './members.js';
import { addSchedule } from './schedule-source.js';

interface Cron {
  readonly name?: string;
  isBusy(): boolean;
  /** The job's timer calls this method, which starts a run if one is due, and sets the next timer. */
  _checkTrigger(...args: unknown[]): void;
  /** Runs the job once. The public `trigger()` calls it too. */
  _trigger(...args: unknown[]): Promise<void>;
}

/**
 * Once the requests have ended, no timer starts a run, and running ones finish. Calling the job's `stop()` is
 * left to its owner.
 */
export const croner = defineIntegration({
  option: 'croner',
  package: 'croner',
  versions: '6.0 to 11.2',
  setUp(kit) {
    // The shape includes `fn`, because a `Cron` without a function only calculates dates.
    kit.onHeld<Cron>(['msToNext', 'schedule', 'pause', 'fn'], (job, field, holder) => {
      requireMembers(job, ['isBusy()']);
      // A run may have begun before we found the job. Only polling `isBusy()` shows when such a run ends.
      const { work, runTick } = addSchedule(kit, `croner ${job.name ?? field}`, () =>
        waitWhile(() => job.isBusy()),
      );
      let isDue = false;
      kit.patch(job, '_checkTrigger', (proceed, args) => {
        isDue = true;
        try {
          proceed(...args);
        } finally {
          isDue = false;
        }
      });
      kit.patch(job, '_trigger', (proceed, args) => {
        const run = (): Promise<void> => work.watch('run', proceed(...args));
        return isDue ? (runTick(holder, run) ?? Promise.resolve()) : run();
      });
    });
  },
});
