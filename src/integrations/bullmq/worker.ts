import type { EventEmitter } from 'node:events';
import { hasMethods, peek } from '../../util/shape.js';
import { ignore, isPostponement, onAbort } from '../../util/waiters.js';
import type { Kit } from '../integration.js';
import { JobConsumer, type Consumer } from '../job-consumer.js';
import { requireMembers } from '../members.js';

interface Job {
  readonly id?: string;
  readonly name: string;
  readonly queue?: { readonly name: string };
  waitUntilFinished(...args: unknown[]): Promise<unknown>;
  /** Version 4 and early releases of 5 lack this method. */
  moveToWait?(token: string): Promise<unknown>;
  moveToDelayed(until: number, token: string): Promise<unknown>;
  promote(): Promise<unknown>;
}

export interface Worker extends Consumer {
  readonly Job: { readonly prototype: Omit<Job, 'name'> };
  readonly opts?: { readonly connection?: unknown };
  readonly closing?: Promise<void>;
  /** Set while the worker runs, from about 5.45 on. In earlier releases a pause can hang, or strand a job. */
  readonly mainLoopRunning?: Promise<void>;
  isRunning(): boolean;
  isPaused(): boolean;
  /** Stops fetching, and waits for the active jobs. It then opens its blocking connection again. */
  pause(): Promise<void>;
  resume(): unknown;
  /** Stops fetching for good, and waits for the active jobs. A second call is harmless. */
  close(force?: boolean): Promise<void>;
  callProcessJob(job: Job, token: string, ...rest: unknown[]): Promise<unknown>;
  /** Fires the abort signals of the running processors. Older releases lack this method. */
  cancelAllJobs?(reason: string): void;
}

/**
 * The error that tells a worker not to move the job, as it would after a failure. Some versions of BullMQ
 * check the error's name, and others its message.
 */
const leftAlone = (): Error => Object.assign(new Error('DelayedError'), { name: 'DelayedError' });

async function moveToWait(job: Job, token: string): Promise<unknown> {
  if (job.moveToWait) return job.moveToWait(token);
  await job.moveToDelayed(Date.now(), token);
  // `promote()` fails if another worker has already promoted the job.
  return job.promote().catch(ignore);
}

/**
 * Pauses a worker at the trigger, waits for its jobs, and closes it after Drain. A job that outlasts its time
 * has its signal fired, and then goes back to its queue. If it were left active it would stall, and after two
 * stalls BullMQ fails a job for good. Nor must the job lose an attempt because a hook has closed what it uses.
 *
 * @param drained Collects the jobs that end during the shutdown, as `queue:id`.
 */
export function drainWorker(kit: Kit, worker: Worker, drained: Set<string>): void {
  requireMembers(worker, ['name', 'isRunning()', 'isPaused()', 'pause()', 'resume()']);
  requireMembers(worker, ['Job.prototype.moveToDelayed()', 'Job.prototype.promote()']);
  suppressConnectionClosedError(kit, worker);
  const consumer = new JobConsumer(kit, worker, {
    isFetching: () => worker.isRunning() && !worker.isPaused(),
    pause: () => worker.closing ?? (worker.mainLoopRunning ? worker.pause() : worker.close()),
    resume: () => !worker.closing && worker.isPaused() && worker.resume(),
    close: () => worker.close(),
    connection: () => worker.opts?.connection,
  });
  const { work, overdue } = consumer;
  consumer.followWaits(worker.Job.prototype, 'waitUntilFinished');
  // A close waits for the pause, which would otherwise open a connection again after it.
  kit.patch(worker, 'close', (proceed, args) =>
    kit.isStopping && worker.mainLoopRunning
      ? consumer.pauseForGood().then(() => proceed(...args))
      : proceed(...args),
  );

  kit.patch(worker, 'callProcessJob', (proceed, [job, token, ...rest]) => {
    const run = (signal: AbortSignal): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const handBack = async (): Promise<void> => {
          if (!overdue.delete(handBack)) return;
          await moveToWait(job, token)
            .then(() => consumer.noteHandedBack(`job ${job.name}`))
            .finally(() => reject(leftAlone()));
        };
        const settle = (outcome: () => void): void => {
          if (kit.isStopping) drained.add(`${worker.name}:${job.id}`);
          if (!signal.aborted || overdue.delete(handBack)) outcome();
        };
        onAbort(signal, () => {
          overdue.add(handBack);
          worker.cancelAllJobs?.('The shutdown has no more time.');
        });
        (async () => proceed(job, token, ...rest))().then(
          (result) => settle(() => resolve(result)),
          (error: unknown) =>
            signal.aborted && !isPostponement(error)
              ? handBack().catch(reject)
              : settle(() => reject(error)),
        );
      });
    return work.track(`job ${job.name}`, run);
  });
}

/**
 * Prevents an unhandled error in BullMQ 5. When it closes a connection that is still opening, it removes the
 * connection's listeners, and then emits the error "Connection is closed" on it. The patch is on the
 * connections' class, because some connections are out of reach, such as those of the workers behind the
 * `processors` option.
 */
export function suppressConnectionClosedError(kit: Kit, owner: object): void {
  const connection = peek(owner, 'connection');
  if (!hasMethods(connection, ['removeAllListeners', 'reconnect'])) return;
  const prototype: EventEmitter = Object.getPrototypeOf(connection);
  kit.patch(prototype, 'removeAllListeners', (proceed, args) =>
    kit.isStopping ? proceed(...args).on('error', ignore) : proceed(...args),
  );
}
