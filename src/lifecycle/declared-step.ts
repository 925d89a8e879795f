import { once } from 'node:events';
import type { Step } from '../engine/step.js';

/** A step as it is declared. It has no state: each shutdown makes a step of its own from it. */
export interface DeclaredStep extends Step {
  /** Whether it waits for work that an integration has found, which Nest alone would not wait for. */
  readonly isDiscovered?: boolean;
  /** Of a hook that the option `stopFirst` could move: how that would name its provider. */
  readonly stopFirstName?: string;
}

/** Ends a step when `leftMs()`, which is asked as it begins, has passed. It gets no time to unwind. */
export function endingWithin(leftMs: () => number, step: Step): Step {
  return {
    ...step,
    isTimeoutFixed: true,
    get timeout() {
      return Math.max(leftMs(), 0);
    },
    run: (context) => Promise.race([step.run(context), once(context.signal, 'abort')]),
  };
}
