import { intercept } from '../nest/internals/intercept.js';
import type { WorkSource } from '../nest/work-source.js';
import { ignore } from '../work/activity.js';
import { countPromise } from './count.js';
import { integration, provides, standIn } from './integration.js';

interface Job {
  readonly name: string;
  moveToWait?(token: string): Promise<unknown>;
}

interface Worker {
  close(): Promise<void>;
  callProcessJob(job: Job, token: string, ...rest: unknown[]): Promise<unknown>;
}

type Processor = { readonly worker: Worker } & Record<string, (...args: unknown[]) => unknown>;

interface Explorer {
  handleProcessor(processor: Processor, queueName: string, ...rest: unknown[]): void;
  handleWorkerEvents(method: string, wrapper: { instance: Processor }, ...rest: unknown[]): void;
}

interface Queue {
  readonly name: string;
  readonly opts?: { readonly processors?: readonly unknown[] };
  close(): unknown;
  disconnect?(): unknown;
  onApplicationShutdown(): Promise<void>;
}

/** Workers close at the trigger and finish their jobs. Queues stay open, so that jobs can add jobs. */
export const bullmq = integration('bullmq', '@nestjs/bullmq', (host, knows) => {
  const sources = new WeakMap<Worker, WorkSource>();

  function drainWorker(worker: Worker, queueName: string): void {
    if (!knows(worker, 'close', 'callProcessJob')) return;
    const source = host.addSource({ name: `bullmq ${queueName}`, stop: () => worker.close() });
    sources.set(worker, source);
    intercept(worker, 'callProcessJob', (proceed, [job, token, ...rest]) =>
      source.track(`job ${job.name}`, (signal) =>
        proceed(job, token, ...rest).catch((error: unknown) => {
          if (signal.aborted) return handBack(job, token);
          throw error;
        }),
      ),
    );
  }

  function watchExplorer(explorer: Explorer): void {
    if (!knows(explorer, 'handleProcessor', 'handleWorkerEvents')) return;
    intercept(explorer, 'handleProcessor', (proceed, args) => {
      proceed(...args);
      drainWorker(args[0].worker, args[1]);
    });
    intercept(explorer, 'handleWorkerEvents', (proceed, [method, wrapper, ...rest]) => {
      const { instance } = wrapper;
      const source = sources.get(instance.worker);
      if (!source) return proceed(method, wrapper, ...rest);
      const counted = (...args: unknown[]): unknown =>
        countPromise(source, method, instance[method]!(...args));
      proceed(
        method,
        standIn(wrapper, { instance: standIn(instance, { [method]: counted }) }),
        ...rest,
      );
    });
  }

  /** Only the queue's hook can reach the workers of `registerQueue({ processors })`. It also closes the queue. */
  function drainInlineProcessors(queue: Queue): void {
    if (!queue.opts?.processors?.length || !knows(queue, 'onApplicationShutdown')) return;
    host.addSource({
      name: `bullmq ${queue.name} processors`,
      stop: () => standIn(queue, { close: ignore, disconnect: undefined }).onApplicationShutdown(),
    });
  }

  return {
    onProvider(provider) {
      if (provides(provider, 'BullModule', 'BullExplorer'))
        watchExplorer(provider.instance as Explorer);
      if (provides(provider, 'BullModule', 'QueueBase'))
        drainInlineProcessors(provider.instance as Queue);
    },
  };
});

/** A job that outlasts the shutdown fails because the database has closed, which must not cost it an attempt. */
async function handBack(job: Job, token: string): Promise<never> {
  // A job that is never answered stalls, and BullMQ then hands it out again.
  await (job.moveToWait?.(token) ?? new Promise(ignore));
  throw Object.assign(new Error('bullmq:movedToWait'), { name: 'WaitingError' });
}
