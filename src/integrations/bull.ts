import { hasMethods, peek } from '../util/shape.js';
import { ignore, onAbort } from '../util/waiters.js';
import { handBackAll, type HandBack, type Sandboxing } from './hand-back.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

interface Job {
  readonly name: string;
  moveToDelayed(until: number): Promise<unknown>;
  promote(): Promise<unknown>;
  /** The queue calls one of these two with the outcome of the handler. */
  moveToCompleted(...args: unknown[]): Promise<unknown>;
  moveToFailed(...args: unknown[]): Promise<unknown>;
}

interface Queue extends Sandboxing {
  readonly constructor: { readonly Job: { readonly prototype: Omit<Job, 'name'> } };
  readonly name: string;
  readonly paused?: Promise<void> | null;
  readonly closing?: Promise<void>;
  /** With `true` it pauses this process alone, and waits for its active jobs. */
  pause(isLocal: true): Promise<void>;
  processJob(job?: Job | null, fetchesNoNext?: boolean): Promise<unknown>;
  /** One turn of a processing loop. `job` came with the completion of the one before. */
  _processJobOnNextTick(next: unknown, index: unknown, resolve: unknown, job?: Job | null): void;
}

const JOB_METHODS = ['moveToDelayed()', 'promote()', 'moveToCompleted()', 'moveToFailed()'];

const isConsuming = (queue: object): boolean =>
  hasMethods(queue, ['whenCurrentJobsFinished', 'processJobs']) &&
  Object.keys(peek(queue, 'handlers') ?? {}).length > 0;

/** A queue pauses at the trigger and finishes its jobs. It stays open, so that jobs can add jobs. */
export const bull = defineIntegration({
  option: 'bull',
  package: 'bull',
  versions: '4.0 to 4.16',
  setUp(kit) {
    kit.onHeld<Queue>(isConsuming, (queue) => {
      requireMembers(queue, ['name', 'pause()']);
      requireMembers(queue.constructor.Job.prototype, JOB_METHODS);
      const overdue = new Set<HandBack>();
      const { work } = kit.addSource({
        name: `bull ${queue.name}`,
        stop: () => queue.closing ?? queue.pause(true),
        finish: () => handBackAll(queue, overdue),
        finishStep: { quiet: true },
      });
      kit.patch(queue, 'processJob', (proceed, args) => {
        const [job] = args;
        const processed = proceed(...args);
        if (!job) return processed;
        const run = (signal: AbortSignal): Promise<unknown> =>
          new Promise((resolve, reject) => {
            processed.then(resolve, reject);
            onAbort(signal, () => kit.attempt(() => prepareHandBack(kit, job, overdue, resolve)));
          });
        return work.track(`job ${job.name}`, run);
      });
      // A paused queue would leave this job active, and never run it.
      kit.patch(queue, '_processJobOnNextTick', (proceed, [next, index, resolve, job]) => {
        if (!job || !queue.paused || !kit.isStopping) return proceed(next, index, resolve, job);
        queue
          .processJob(job, true)
          .catch((error: unknown) => kit.host.log.error(`bull ${queue.name} failed`, error));
        return proceed(next, index, resolve);
      });
    });
  },
});

/**
 * A job whose time is up may still complete while its step unwinds. If it fails instead, or goes on,
 * it goes back to its queue with no attempt counted, and Bull hears no more of it.
 *
 * @param letGo Tells the queue that the job is no longer active.
 */
function prepareHandBack(
  kit: Kit,
  job: Job,
  overdue: Set<HandBack>,
  letGo: (next: null) => void,
): void {
  const never = new Promise(ignore);
  let isHandedBack = false;
  const handBack = async (): Promise<void> => {
    if (!overdue.delete(handBack)) return;
    isHandedBack = true;
    try {
      // Bull has no move from active to waiting. `promote()` fails if a queue has been quicker.
      await job.moveToDelayed(Date.now());
      kit.noteHandedBack(`job ${job.name}`);
      await job.promote().catch(ignore);
    } finally {
      letGo(null);
    }
  };
  kit.patch(job, 'moveToCompleted', (proceed, args) => {
    overdue.delete(handBack);
    return isHandedBack ? never : proceed(...args);
  });
  kit.patch(job, 'moveToFailed', (proceed, args) =>
    overdue.has(handBack) || isHandedBack ? handBack().then(() => never) : proceed(...args),
  );
  overdue.add(handBack);
}
