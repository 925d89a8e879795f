import { hasMethods, peek } from '../util/shape.js';
import { defineIntegration } from './integration.js';

interface Job {
  readonly name: string;
}

/** Of bull 4. */
interface Queue {
  readonly name: string;
  readonly paused?: Promise<void> | null;
  readonly closing?: Promise<void>;
  /** With `true` it pauses this process alone, and waits for its active jobs. */
  pause(isLocal: true): Promise<void>;
  processJob(job?: Job | null, fetchesNoNext?: boolean): Promise<unknown>;
  /** One turn of a processing loop. `job` came with the completion of the one before. */
  _processJobOnNextTick(next: unknown, index: unknown, resolve: unknown, job?: Job | null): void;
}

const isConsuming = (queue: object): boolean =>
  hasMethods(queue, ['whenCurrentJobsFinished', 'processJobs']) &&
  Object.keys(peek(queue, 'handlers') ?? {}).length > 0;

/** A queue pauses at the trigger and finishes its jobs. It stays open, so that jobs can add jobs. */
export const bull = defineIntegration({
  option: 'bull',
  package: 'bull',
  versions: '4, alone and through @nestjs/bull 11 and 12',
  setUp(kit) {
    kit.onHeld<Queue>(isConsuming, (queue) => {
      kit.require(queue, 'pause', 'processJob', '_processJobOnNextTick');
      const { work } = kit.addSource({
        name: `bull ${queue.name}`,
        stop: () => queue.closing ?? queue.pause(true),
      });
      kit.patch(queue, 'processJob', (proceed, args) =>
        args[0] ? work.watch(`job ${args[0].name}`, proceed(...args)) : proceed(...args),
      );
      // A paused queue would leave this job active, and never run it.
      kit.patch(queue, '_processJobOnNextTick', (proceed, [next, index, resolve, job]) => {
        if (!job || !queue.paused || !kit.isStopping) return proceed(next, index, resolve, job);
        queue
          .processJob(job, true)
          .catch((error: unknown) => kit.log.error(`bull ${queue.name} failed`, error));
        return proceed(next, index, resolve);
      });
    });
  },
});
