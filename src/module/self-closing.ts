// Closes and reopens this library's own classes when they are providers, so that the user needs no hook for
// them.
import { CallGate } from '../call-gate/call-gate.js';
import { SEQUENCE } from '../core/sequence.js';
import type { Step } from '../core/step.js';
import { TaskExecutor } from '../executor/task-executor.js';
import { preDestroyMarks } from '../hooks/hooks.js';
import type { Provider } from '../nest-compat/providers.js';
import { Swappable } from '../swappable/swappable.js';

/**
 * The step that closes a `CallGate` or `Swappable` provider, after everything that injects it. There is no
 * such step if `close()` has a `@PreDestroy` of its own.
 */
export function closeHookOf({ instance: owner, token }: Provider): Step[] {
  const isClosable = owner instanceof CallGate || owner instanceof Swappable;
  if (!isClosable || preDestroyMarks.on(owner).has('close')) return [];
  const run: Step['run'] = ({ signal }) => owner.close(signal);
  return [{ name: `${token}.close`, ...SEQUENCE.onModuleDestroy, owner, isHook: true, run }];
}

/**
 * Reopens a `CallGate` or `TaskExecutor` that the last shutdown has closed. Nest does not rebuild the
 * providers of an application that starts again.
 */
export function reopen({ instance }: Provider): void {
  if (instance instanceof CallGate || instance instanceof TaskExecutor) instance.reopen();
}
