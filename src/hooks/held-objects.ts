// The `@PreDestroy` hooks of objects that providers hold in their fields. Calling Nest's own hooks on such an
// object is left to its holder, as it is without this library.
import type { Step } from '../core/step.js';
import type { Provider } from '../nest-compat/providers.js';
import { preDestroyHooksOf, preDestroyMarks } from './hooks.js';

export const hasPreDestroy = (instance: object): boolean =>
  preDestroyMarks.on(Object.getPrototypeOf(instance)).size > 0;

/** Collects the objects with hooks that one search of the providers' fields finds. */
export class HeldObjects {
  readonly #found = new Map<object, { held: Provider; holders: object[] }>();

  /** @param known The objects to leave out, since an earlier search has found them. `steps()` adds to it. */
  constructor(private readonly known: Set<object>) {}

  add(held: Provider, holder: object): void {
    if (!hasPreDestroy(held.instance) || this.known.has(held.instance)) return;
    const { holders } = this.#found.get(held.instance) ?? { holders: [] as object[] };
    if (!holders.includes(holder)) holders.push(holder);
    this.#found.set(held.instance, { held, holders });
  }

  /** The hooks that have the same name and the same holders, as in a collection, share their `holders`. */
  steps(): Step[] {
    const shared = new Map<string, object[][]>();
    return [...this.#found.values()].flatMap(({ held, holders }) => {
      this.known.add(held.instance);
      return [...preDestroyHooksOf(held, { owner: holders[0] }).values()].map((step) => {
        const key = `${step.name} ${step.phase} ${step.priority}`;
        const lists = shared.get(key) ?? shared.set(key, []).get(key)!;
        const isSame = (list: object[]): boolean =>
          list.length === holders.length && list.every((one, index) => one === holders[index]);
        if (!lists.some(isSame)) lists.push([...holders]);
        return { ...step, holders: lists.find(isSame)! };
      });
    });
  }
}
