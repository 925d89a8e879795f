// Start-up warnings about hooks and workers that will never be called, or that will run in a surprising
// order.
import { Log } from '../core/log.js';
import { END_OF_PHASE, type Step } from '../core/step.js';
import { placeAfterNestHooks } from '../hooks/after-nest-hooks.js';
import { findConflicts } from '../hooks/conflicts.js';
import { factoryHooksOf, NEST_HOOKS, preDestroyMarks } from '../hooks/hooks.js';
import type { Container } from '../nest-compat/application.js';
import { prototypeOf, Providers, type Provider } from '../nest-compat/providers.js';
import { classNameOf, hasMethods } from '../util/shape.js';
import { listNames, oneLine } from '../util/text.js';
import { workerMarks } from '../workers/background-worker.decorator.js';

/**
 * The names of the `@PreDestroy` hooks and the workers of the prototype `target`, and of the
 * `withPreDestroy()` hooks of its `wrappers`. `more` lists further methods to name.
 */
function namesOf(target: object, wrappers: Provider['wrappers'], more: string[] = []): string[] {
  const methods = [...preDestroyMarks.on(target).keys(), ...more, ...workerMarks.on(target).keys()];
  const ofMethods = methods.map((method) => `${classNameOf(target)}.${String(method)}`);
  return [...ofMethods, ...factoryHooksOf(wrappers).map(({ name }) => name)];
}

/**
 * Warns of `@PreDestroy` hooks and workers in an application without `ShutdownModule`, where nothing calls
 * them.
 */
export function warnOfMissingModule(container: Container): void {
  const providers = new Providers(container).scan();
  const names = providers.flatMap((one) => namesOf(prototypeOf(one), one.wrappers));
  const fix = 'add ShutdownModule.forRoot() to the imports of the root module';
  if (names.length > 0) new Log().warn(`${listNames(names)} will never be called: ${fix}.`);
}

/**
 * Warns of the hooks and workers of request-scoped providers. Nest builds such a provider only for requests,
 * so they are never called.
 */
export function warnOfRequestScope({ requestScoped }: Providers, log: Log): void {
  for (const wrapper of requestScoped) {
    const prototype: object = wrapper.metatype?.prototype ?? {};
    const ofNest = NEST_HOOKS.filter((hook) => hasMethods(prototype, [hook]));
    for (const name of namesOf(prototype, [wrapper], ofNest)) {
      log.warnOnce(
        `${oneLine(name)} will never be called: its ${wrapper.inject ? 'factory' : 'class'} is ` +
          'request-scoped, or injects something that is. Move it to a provider of default scope.',
        'hook-never-runs',
      );
    }
  }
}

/** Warns of hooks that will not run in the order in which their providers inject each other. */
export function warnOfOrder(
  declared: readonly Step[],
  providers: Providers,
  hooksOf: (provider: Provider) => Step[],
  log: Log,
): void {
  const warn = (message: string): void => log.warnOnce(oneLine(message), 'order-conflict');
  const registered = declared.filter(({ isHook }) => isHook);
  for (const { name, owner } of registered) {
    if (!owner || providers.nodeOf(owner)) continue;
    warn(
      `The owner of ${name} is not a provider, so the hook runs as one with no owner. Pass the object that Nest injects.`,
    );
  }
  // Nest's own hooks alone cannot be in a wrong order. Return early then, without building every provider's steps.
  const hasOurHook = (one: Provider): boolean =>
    preDestroyMarks.on(prototypeOf(one)).size > 0 || factoryHooksOf(one.wrappers).length > 0;
  if (registered.length === 0 && !providers.all.some(hasOurHook)) return;
  const steps = [...declared, ...providers.all.flatMap(hooksOf)];
  for (const { dependency, dependent } of placeAfterNestHooks(steps, providers).conflicts) {
    warn(
      `${describe(dependency)} runs before ${dependent.name}, whose provider injects it and may find it closed. ` +
        "Its priority, or another hook that must follow it, keeps it from running later: give it phase: 'final', " +
        'or rename the second hook to onModuleDestroy.',
    );
  }
  for (const { dependency, dependent } of findConflicts(steps, providers)) {
    warn(
      `${describe(dependency)} runs before ${describe(dependent)}, whose provider injects it ` +
        'and may find it closed. Their phases and priorities ask for that order: give the first a lower priority.',
    );
  }
}

function describe({ name, phase, priority }: Step): string {
  return `${name} (${phase}${priority && priority !== END_OF_PHASE ? `, priority ${priority}` : ''})`;
}
