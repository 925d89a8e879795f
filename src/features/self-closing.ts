import type { ShutdownContext } from '../engine/step.js';
import type { Feature, Host } from '../lifecycle/feature.js';
import { preDestroyMarks } from '../lifecycle/hooks.js';
import { SEQUENCE } from '../lifecycle/sequence.js';
import { CallGate } from './call-gate.js';
import { Swappable } from './swappable.js';

/** A `CallGate` or `Swappable` that is a provider closes after everything that injects it. */
export function selfClosing(host: Host): Feature {
  const gates: CallGate[] = [];
  return {
    onProvider({ instance }) {
      if (instance instanceof CallGate) gates.push(instance);
    },
    stepsOf({ instance: owner, token }) {
      const isClosable = owner instanceof CallGate || owner instanceof Swappable;
      if (!isClosable || preDestroyMarks.on(owner).has('close')) return [];
      const name = `${token}.close`;
      const run = ({ signal }: ShutdownContext): Promise<void> => owner.close(signal);
      return [host.asHook({ name, ...SEQUENCE.onModuleDestroy, owner, run })];
    },
    onReopen: () => gates.forEach((gate) => gate.reopen()),
  };
}
