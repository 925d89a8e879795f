import { systemClock } from '../util/clock.js';
import { ignore } from '../util/waiters.js';

/**
 * Calls back if the event loop is still empty after all `beforeExit` listeners have run. Call this from the
 * first of those listeners. A later listener may give the event loop more to do, as AWS Lambda's runtime does
 * when it takes its next event there.
 */
export function ifStillIdle(callback: () => void): void {
  const resources = (): number => process.getActiveResourcesInfo().length;
  const before = resources();
  const check = (): void => {
    if (resources() <= before) return callback();
    // The new resources may not keep the process alive, so make sure that Node emits `beforeExit` again.
    systemClock.after(0, ignore);
  };
  // A tick that is queued from a promise callback runs after all promise callbacks.
  void Promise.resolve().then(() => process.nextTick(check));
}
