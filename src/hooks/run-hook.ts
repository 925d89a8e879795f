import type { HookHost } from '../core/application-parts.js';
import type { Step } from '../core/step.js';
import { systemClock } from '../util/clock.js';
import { withItsWork } from './hook-work.js';
import { startFirst } from './stop-first.js';

/** The steps that run one hook in a shutdown: with the work that it starts and, under `stopFirst`, from the trigger on. */
export function stepsForHook(hook: Step, shutdown: HookHost, clock = systemClock): Step[] {
  const step = withItsWork(hook, shutdown, clock);
  return hook.stopsIn ? startFirst(step, shutdown) : [step];
}
