import { hasMethods, peek } from '../util/shape.js';
import { ignore, onAbort } from '../util/waiters.js';
import { defineIntegration, type Kit } from './integration.js';
import { JobConsumer, type Consumer } from './job-consumer.js';
import { requireMembers } from './members.js';

interface Job {
  readonly name: string;
  readonly queue?: { readonly name: string };
  finished(): Promise<unknown>;
  moveToDelayed(until: number): Promise<unknown>;
  promote(): Promise<unknown>;
  /** The queue calls `moveToCompleted()` or `moveToFailed()` with the outcome of the handler. */
  moveToCompleted(...args: unknown[]): Promise<unknown>;
  moveToFailed(...args: unknown[]): Promise<unknown>;
}

interface Queue extends Consumer {
  readonly constructor: { readonly Job: { readonly prototype: Omit<Job, 'name'> } };
  readonly client: unknown;
  readonly paused?: Promise<void> | null;
  readonly closing?: Promise<void>;
  /** With `true`, pauses the queue in this process only, and waits for this process's active jobs. */
  pause(isLocal: true): Promise<void>;
  resume(isLocal: true): Promise<void>;
  processJob(job?: Job | null, fetchesNoNext?: boolean): Promise<unknown>;
  /** One turn of a processing loop. `job` is set if completing the previous job has already fetched the next. */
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
      requireMembers(queue, ['name', 'pause()', 'resume()']);
      requireMembers(queue.constructor.Job.prototype, JOB_METHODS);
      const consumer = new JobConsumer(kit, queue, {
        isFetching: () => !queue.paused,
        pause: () => queue.closing ?? queue.pause(true),
        resume: () => queue.closing ?? queue.resume(true),
        connection: () => queue.client,
      });
      consumer.followWaits(queue.constructor.Job.prototype, 'finished');
      kit.patch(queue, 'processJob', (proceed, args) => {
        const [job] = args;
        const processed = proceed(...args);
        if (!job) return processed;
        const run = (signal: AbortSignal): Promise<unknown> =>
          new Promise((resolve, reject) => {
            processed.then(resolve, reject);
            onAbort(signal, () => kit.attempt(() => prepareHandBack(kit, job, consumer, resolve)));
          });
        return consumer.work.track(`job ${job.name}`, run);
      });
      // Run a job that has already been fetched. A paused queue would leave it active, and never run it.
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
 * Prepares to hand back a job whose time is up. The job may still complete in its last seconds. If it
 * fails instead, or keeps running, it goes back to its queue with no attempt counted, and Bull is never told
 * its outcome.
 *
 * @param markInactive Tells the queue that the job is no longer active.
 */
function prepareHandBack(
  kit: Kit,
  job: Job,
  consumer: JobConsumer,
  markInactive: (next: null) => void,
): void {
  const { overdue } = consumer;
  const never = new Promise(ignore);
  let isHandedBack = false;
  const handBack = async (): Promise<void> => {
    if (!overdue.delete(handBack)) return;
    isHandedBack = true;
    try {
      // Bull cannot move a job from active to waiting, so the job is delayed and then promoted. `promote()`
      // fails if a queue has already promoted it.
      await job.moveToDelayed(Date.now());
      consumer.noteHandedBack(`job ${job.name}`);
      await job.promote().catch(ignore);
    } finally {
      markInactive(null);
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
