// Shared by Bull and BullMQ. To "hand back" a job is to return it to its queue when the shutdown has no more
// time for it, so that another process runs it.
import { ignore } from '../util/waiters.js';

/**
 * A Bull queue or a BullMQ worker. It has a `childPool` only if its processor is a file, which runs in a
 * sandbox.
 */
export interface PoolOwner {
  readonly childPool?: {
    /** The child processes or threads that are running a job. */
    readonly retained: Readonly<Record<string, object>>;
    kill(child: object, signal: string): Promise<unknown>;
  };
}

/** Puts one job back into its queue. */
export type HandBack = () => Promise<void>;

/**
 * Hands back the jobs that have outlasted their time. Sandboxed jobs are killed first, so that none keeps
 * running beside its next attempt. That takes SIGKILL, because after SIGTERM a child first finishes its job.
 */
export async function handBackAll({ childPool }: PoolOwner, jobs: Set<HandBack>): Promise<void> {
  // Kill nothing unless this queue has a job to hand back, because several Bull queues may share a pool.
  const children = jobs.size > 0 ? Object.values(childPool?.retained ?? {}) : [];
  for (const child of children) childPool!.kill(child, 'SIGKILL').catch(ignore);
  await Promise.all([...jobs].map((handBack) => handBack()));
}
