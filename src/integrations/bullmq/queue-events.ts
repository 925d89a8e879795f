import { Phase } from '../../core/phase.js';
import { waitWhile } from '../../tracking/entry.js';
import { systemClock } from '../../util/clock.js';
import type { Kit } from '../integration.js';
import { requireMembers } from '../members.js';
import { suppressConnectionClosedError } from './worker.js';

/** How long the event of a job that has just ended may take to come back from Redis. */
const EVENT_WAIT_MS = 1000;

export interface QueueEvents {
  readonly name: string;
  emit(event: string, ...args: unknown[]): boolean;
}

/**
 * Lets the listeners of a `QueueEvents` receive the events of the jobs that this process has drained, and
 * then mutes them, in Drain. The connection stays open for `job.waitUntilFinished()`, whose events have names
 * like `completed:7` and are not muted.
 */
export function drainQueueEvents(
  kit: Kit,
  events: QueueEvents,
  drained: ReadonlySet<string>,
): void {
  requireMembers(events, ['name']);
  suppressConnectionClosedError(kit, events);
  const heard = new Set<string>();
  let isMuted = false;
  kit.addSource({
    name: `bullmq ${events.name} events`,
    phase: Phase.Drain,
    async stop() {
      const due = [...drained].filter((job) => job.startsWith(`${events.name}:`));
      const giveUpAt = systemClock.now() + EVENT_WAIT_MS;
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
}
