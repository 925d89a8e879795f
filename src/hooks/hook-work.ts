import type { HookHost } from '../core/application-parts.js';
import { closesSomething, type ShutdownContext, type Step } from '../core/step.js';
import { allEnded, type Entry } from '../tracking/entry.js';
import { Origin } from '../tracking/origin.js';
import { nextTurn, systemClock, type Clock } from '../util/clock.js';
import { startFirst } from './stop-first.js';

/**
 * Makes a hook's step follow the work that the hook starts. Until the hook returns, nothing else
 * waits for that work.
 *
 * Declared work that it leaves running, such as an event or `track()`, is part of its step in Close,
 * and so ends before the hook's dependencies close. In earlier phases the built-in steps that follow
 * wait for it. Calls and requests that it leaves running come under the rule for undeclared work.
 */
function withItsWork(hook: Step, shutdown: HookHost, clock: Clock): Step {
  const origin = new Origin(take);
  let entries: Entry[] = [];
  let hasReturned = false;

  const awaited = (): Entry[] => (entries = entries.filter((entry) => entry.isAwaited));

  function take(entry: Entry): void {
    if (hasReturned && entry.isUndeclared) shutdown.calls.addFromHook(entry);
    else entries.push(entry);
  }

  /** Passes on the undeclared work that the hook has left running, and tells whether there was any. */
  function handOver(): boolean {
    hasReturned = true;
    const running = entries.splice(0).filter((entry) => entry.isRunning);
    running.forEach(take);
    return running.length > entries.length;
  }

  async function run(context: ShutdownContext): Promise<void> {
    try {
      await hook.run(context);
    } finally {
      shutdown.calls.hookEnded(hook);
      const hasLeftCalls = handOver();
      while (closesSomething(hook)) {
        await nextTurn(clock);
        if (awaited().length === 0) break;
        await allEnded(entries);
      }
      // What those calls go on to call is the hook's work too, and so has not begun "after its close".
      if (hasLeftCalls) void shutdown.ended.then(() => origin.close());
      else origin.close();
    }
  }

  /** The call of the hook's own method is the step itself, whose name may go on with a token. */
  const isOther = ({ name }: Entry): boolean => name !== hook.name.split(' (')[0];

  function pending(): string[] | undefined {
    const names = awaited().flatMap((entry) => (hasReturned || isOther(entry) ? entry.name : []));
    // An empty list would say that the hook has nothing left to do.
    return hasReturned || names.length > 0 ? names : undefined;
  }

  return {
    ...hook,
    run: (context) => origin.run(() => run(context)),
    pending,
    abort: (reason) => entries.forEach((entry) => entry.isAwaited && entry.abort?.(reason)),
    giveUp() {
      for (const entry of entries) entry.giveUp();
      entries = entries.filter(isOther);
      handOver();
      origin.close();
    },
  };
}

/** The steps that run one hook in a shutdown: with the work that it starts and, under `stopFirst`, from the trigger on. */
export function stepsForHook(hook: Step, shutdown: HookHost, clock = systemClock): Step[] {
  const step = withItsWork(hook, shutdown, clock);
  return hook.stopsIn ? startFirst(step, shutdown) : [step];
}
