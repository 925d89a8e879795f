import { ignore } from '../util/waiters.js';

/** A Bull queue or a BullMQ worker. It has a pool only if its processor is a file. */
export interface Sandboxing {
  readonly childPool?: {
    /** The child processes or threads that are running a job. */
    readonly retained: Readonly<Record<string, object>>;
    kill(child: object, signal: string): Promise<unknown>;
  };
}

/** Puts one job back into its queue. */
export type HandBack = () => Promise<void>;

/**
 * Hands back the jobs that have outlasted their time. Those in a sandbox are ended first, so that none
 * goes on beside its next attempt. That takes SIGKILL: after SIGTERM a child first finishes its job.
 */
export async function handBackAll({ childPool }: Sandboxing, jobs: Set<HandBack>): Promise<void> {
  // Several of Bull's queues may share a pool.
  const children = jobs.size > 0 ? Object.values(childPool?.retained ?? {}) : [];
  for (const child of children) childPool!.kill(child, 'SIGKILL').catch(ignore);
  await Promise.all([...jobs].map((handBack) => handBack()));
}
