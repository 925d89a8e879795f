import { closesSomething, type ShutdownContext, type Step } from '../engine/step.js';
import { allEnded, type Entry } from '../tracking/entry.js';
import { Origin } from '../tracking/origin.js';
import { UndeclaredEntry } from '../tracking/undeclared-entry.js';
import { nextTurn } from '../util/clock.js';
import type { Coordinator } from './coordinator.js';

/**
 * Follows the work that a hook starts. While the hook runs, that work is its own affair.
 *
 * Declared work that it leaves running, such as an event or `track()`, is part of its step in Close,
 * and so ends before the hook's dependencies close. In earlier phases the built-in steps that follow
 * wait for it. Calls and requests that it leaves running come under the rule for undeclared work.
 */
export function withItsWork(step: Step, host: Coordinator): Step {
  const hook = { ...step, isHook: true };
  let origin: Origin;
  let entries: Entry[];
  let hasReturned: boolean;

  const declared = (): Entry[] => (entries = entries.filter((entry) => entry.isAwaited));

  function take(entry: Entry): void {
    if (hasReturned && entry instanceof UndeclaredEntry) host.undeclared.waits.add(entry, true);
    else entries.push(entry);
  }

  /** Tells whether the hook has left any undeclared work running. */
  function handOver(): boolean {
    hasReturned = true;
    const running = entries.splice(0).filter((entry) => entry.isRunning);
    running.forEach(take);
    return running.length > entries.length;
  }

  async function run(context: ShutdownContext): Promise<void> {
    const { ended } = host.round;
    try {
      await hook.run(context);
    } finally {
      const hasLeftWork = handOver();
      if (closesSomething(hook)) {
        for (await nextTurn(); declared().length > 0; await nextTurn()) await allEnded(entries);
      }
      // What that work goes on to call is the hook's too, and so does not count as late for it.
      if (hasLeftWork) void ended.then(origin.close.bind(origin));
      else origin.close();
    }
  }

  return {
    ...hook,
    run(context) {
      origin = new Origin(take);
      entries = [];
      hasReturned = false;
      return origin.run(() => run(context));
    },
    pending: () => (hasReturned ? declared().map(({ name }) => name) : undefined),
    abort: (reason) => entries.forEach((entry) => entry.isAwaited && entry.abort?.(reason)),
    giveUp() {
      for (const entry of entries) entry.giveUp();
      handOver();
      origin.close();
    },
  };
}
