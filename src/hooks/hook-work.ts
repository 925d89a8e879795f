import type { HookHost } from '../core/application-parts.js';
import { closesSomething, type ShutdownContext, type Step } from '../core/step.js';
import { Origin, type ScopedWork } from '../tracking/origin.js';
import { nextTurn, systemClock, type Clock } from '../util/clock.js';
import { startHookEarly } from './stop-first.js';

/**
 * Wraps a hook's step so that the work which the hook starts is known as the hook's. Until the hook returns,
 * nothing else waits for that work. What is still running then goes into the ledger, like any other work.
 */
function withOrigin(hook: Step, shutdown: HookHost, clock: Clock): Step {
  const origin = new Origin('hook');

  async function run(context: ShutdownContext): Promise<void> {
    try {
      await hook.run(context);
    } finally {
      shutdown.waits.hookEnded(step);
      origin.release();
      // Work that the hook has only scheduled begins in the next turn, before what it needs is closed.
      if (closesSomething(hook)) await nextTurn(clock);
      origin.close(shutdown.ended);
    }
  }

  /** Whether an entry is anything but the call of the hook's own method, which is the step itself. */
  const isOther = ({ name }: ScopedWork): boolean => name !== (hook.methodName ?? hook.name);

  function pending(): string[] | undefined {
    const names = origin.awaited?.filter(isOther).map(({ name }) => name);
    // An empty list would say that the hook has nothing left to do.
    return names?.length === 0 ? undefined : (names ?? []);
  }

  const step: Step = {
    ...hook,
    run: (context) => origin.run(() => run(context)),
    origin: () => (origin.isOpen && origin.awaited ? origin : undefined),
    pending,
    abort: (reason) => origin.awaited?.forEach((entry) => entry.abort(reason)),
    giveUp() {
      origin.awaited?.forEach((entry) => entry.giveUp());
      origin.release(isOther);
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
  const step = withOrigin(hook, shutdown, clock);
  return hook.stopsIn ? startHookEarly(step, shutdown) : [step];
}
