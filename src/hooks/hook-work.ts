import type { HookHost } from '../core/application-parts.js';
import { closesSomething, type ShutdownContext, type Step } from '../core/step.js';
import { allEnded, type Entry } from '../tracking/entry.js';
import { Origin } from '../tracking/origin.js';
import { nextTurn, systemClock, type Clock } from '../util/clock.js';
import { startHookEarly } from './stop-first.js';

/**
 * Wraps a hook's step so that it tracks the work that the hook starts. Until the hook returns, nothing else
 * waits for that work. What happens to work that is still running then depends on its kind:
 *
 * - Declared work, such as an event handler or `track()`, is part of the hook's step in Close and Final, and
 *   so ends before the hook's dependencies close. In earlier phases, later built-in steps wait for it.
 * - Undeclared work, which means calls of providers and outbound requests, is passed to `shutdown.calls`,
 *   which waits for it by the rule in docs/background-work.md.
 */
function withWorkTracking(hook: Step, shutdown: HookHost, clock: Clock): Step {
  const origin = new Origin(addEntry);
  let entries: Entry[] = [];
  let hasReturned = false;

  const awaited = (): Entry[] => (entries = entries.filter((entry) => entry.isAwaited));

  /** Is called for each piece of work that the hook starts, directly or through what it awaits or schedules. */
  function addEntry(entry: Entry): void {
    if (hasReturned && entry.isUndeclared) shutdown.calls.addFromHook(entry);
    else entries.push(entry);
  }

  /** Passes the undeclared work that is still running to `shutdown.calls`. Returns whether there was any. */
  function handOver(): boolean {
    hasReturned = true;
    const running = entries.splice(0).filter((entry) => entry.isRunning);
    running.forEach(addEntry);
    return running.length > entries.length;
  }

  async function run(context: ShutdownContext): Promise<void> {
    try {
      await hook.run(context);
    } finally {
      shutdown.calls.hookEnded(step);
      const hasLeftCalls = handOver();
      while (closesSomething(hook)) {
        await nextTurn(clock);
        if (awaited().length === 0) break;
        await allEnded(entries);
      }
      // If the hook has left calls running, whatever they call later is the hook's work too. Keep the origin
      // open, so that those later calls do not count as having begun after their provider closed.
      if (hasLeftCalls) void shutdown.ended.then(() => origin.close());
      else origin.close();
    }
  }

  /**
   * Whether an entry is anything but the call of the hook's own method, which is the step itself. The step's
   * name may have a suffix in parentheses, such as the provider's token.
   */
  const isOther = ({ name }: Entry): boolean => name !== hook.name.split(' (')[0];

  function pending(): string[] | undefined {
    const names = awaited().flatMap((entry) => (hasReturned || isOther(entry) ? entry.name : []));
    // An empty list would say that the hook has nothing left to do.
    return hasReturned || names.length > 0 ? names : undefined;
  }

  const step: Step = {
    ...hook,
    run: (context) => origin.run(() => run(context)),
    origin: () => (origin.isOpen && !hasReturned ? origin : undefined),
    pending,
    abort: (reason) => entries.forEach((entry) => entry.isAwaited && entry.abort?.(reason)),
    giveUp() {
      for (const entry of entries) entry.giveUp();
      entries = entries.filter(isOther);
      handOver();
      origin.close();
    },
  };
  return step;
}

/**
 * The steps that run one hook in a shutdown. They track the work that the hook starts. If the option
 * `stopFirst` applies to the hook, this call also starts the hook.
 */
export function stepsForHook(hook: Step, shutdown: HookHost, clock = systemClock): Step[] {
  const step = withWorkTracking(hook, shutdown, clock);
  return hook.stopsIn ? startHookEarly(step, shutdown) : [step];
}
