import { Phase } from '../../core/phase.js';
import { waitWhile } from '../../tracking/entry.js';
import type { InFlight } from '../../tracking/in-flight.js';
import { systemClock } from '../../util/clock.js';
import type { Kit } from '../integration.js';
import type { Members } from '../members.js';
import { suppressConnectionClosedError } from './worker.js';

/** How long the event of a job that has just ended may take to come back from Redis. */
const ECHO_MS = 1000;

export interface QueueEvents {
  readonly name: string;
  emit(event: string, ...args: unknown[]): boolean;
}

export const QUEUE_EVENTS: Members<QueueEvents> = { name: 'string', emit: 'function' };

/**
 * Listeners hear of the jobs that this process has drained, and from Drain on of nothing more. The
 * connection stays open for `job.waitUntilFinished()`, whose events are named like `completed:7`.
 */
export function drainQueueEvents(
  kit: Kit,
  events: QueueEvents,
  drained: ReadonlySet<string>,
): InFlight {
  suppressConnectionClosedError(kit, events);
  const heard = new Set<string>();
  let isMuted = false;
  const { work } = kit.addSource({
    name: `bullmq ${events.name} events`,
    phase: Phase.Drain,
    async stop() {
      const due = [...drained].filter((job) => job.startsWith(`${events.name}:`));
      const giveUpAt = systemClock.now() + ECHO_MS;
      await waitWhile(() => systemClock.now() < giveUpAt && due.some((job) => !heard.has(job)));
      isMuted = true;
    },
  });
  kit.patch(events, 'emit', (proceed, args) => {
    const [event, details] = args;
    if (isMuted && event !== 'error' && !String(event).includes(':')) return false;
    if (kit.isStopping && (event === 'completed' || event === 'failed')) {
      heard.add(`${events.name}:${(details as { jobId?: string }).jobId}`);
    }
    return proceed(...args);
  });
  return work;
}
