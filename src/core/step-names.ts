import type { Provider } from '../nest-compat/providers.js';
import { groupBy } from '../util/group-by.js';
import { countEach } from '../util/text.js';
import type { Step } from './step.js';

/**
 * New names for steps that have the same name, as the hooks of several queues do. Each name gets a suffix:
 * the token of the step's provider or, where the tokens are the same too, the provider's module.
 */
export function disambiguateStepNames(
  steps: readonly Step[],
  providers: readonly Provider[],
): Map<Step, string> {
  const providerOf = new Map(providers.map((provider) => [provider.instance, provider]));
  const owned = steps.flatMap((step): [Step, Provider][] => {
    const provider = step.owner && providerOf.get(step.owner);
    return provider ? [[step, provider]] : [];
  });

  const names = new Map<Step, string>();
  for (const [name, group] of groupBy(owned, ([step]) => step.name)) {
    if (group.length === 1) continue;
    const tokens = countEach(group.map(([, { token }]) => token));
    const suffixes = group.map(([, { token, modules }]) => {
      if (tokens.get(token) === 1) return token;
      return tokens.size === 1 ? modules[0].name : `${token} in ${modules[0].name}`;
    });
    // The instances of a transient provider have the same token and module.
    if (new Set(suffixes).size === 1) continue;
    group.forEach(([step], index) => names.set(step, `${name} (${suffixes[index]})`));
  }
  return names;
}
