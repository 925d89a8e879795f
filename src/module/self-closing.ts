import { CallGate } from '../call-gate/call-gate.js';
import { SEQUENCE } from '../core/sequence.js';
import type { Step } from '../core/step.js';
import { TaskExecutor } from '../executor/task-executor.js';
import { preDestroyMarks } from '../hooks/hooks.js';
import type { Provider } from '../nest-compat/providers.js';
import { Swappable } from '../swappable/swappable.js';

/** A `CallGate` or `Swappable` that is a provider closes after everything that injects it. */
export function closeHookOf({ instance: owner, token }: Provider): Step[] {
  const isClosable = owner instanceof CallGate || owner instanceof Swappable;
  if (!isClosable || preDestroyMarks.on(owner).has('close')) return [];
  const run: Step['run'] = ({ signal }) => owner.close(signal);
  return [{ name: `${token}.close`, ...SEQUENCE.onModuleDestroy, owner, isHook: true, run }];
}

/** Nest builds no provider anew for an application that starts again, so those that we closed open again. */
export function reopen({ instance }: Provider): void {
  if (instance instanceof CallGate || instance instanceof TaskExecutor) instance.reopen();
}
