import type { Feature } from '../lifecycle/feature.js';
import { preDestroyMarks } from '../lifecycle/hooks.js';
import { SEQUENCE } from '../lifecycle/sequence.js';
import { CallGate } from './call-gate.js';
import { Swappable } from './swappable.js';

/** A `CallGate` or `Swappable` that is a provider closes after everything that injects it. */
export function selfClosing(): Feature {
  const gates: CallGate[] = [];
  return {
    onProvider({ instance }) {
      if (instance instanceof CallGate) gates.push(instance);
    },
    stepsOf({ instance: owner, token }) {
      const isClosable = owner instanceof CallGate || owner instanceof Swappable;
      if (!isClosable || preDestroyMarks.on(owner).has('close')) return [];
      const name = `${token}.close`;
      return [
        {
          name,
          ...SEQUENCE.onModuleDestroy,
          owner,
          isHook: true,
          run: ({ signal }) => owner.close(signal),
        },
      ];
    },
    onReopen: () => gates.forEach((gate) => gate.reopen()),
  };
}
