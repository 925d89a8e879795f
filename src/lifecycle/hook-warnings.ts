import { findConflicts, hasExplicitOrder } from '../engine/conflicts.js';
import { END_OF_PHASE, type Step } from '../engine/step.js';
import type { Provider, Providers } from '../nest-compat/providers.js';
import type { MethodMarks } from '../util/method-marks.js';
import { classNameOf, hasMethods } from '../util/shape.js';
import { oneLine } from '../util/text.js';
import { NEST_HOOKS, preDestroyMarks } from './hooks.js';
import type { Log } from './log.js';

/** Nest builds a request-scoped class only for requests, so no hook or worker of it is called. */
export function warnOfRequestScope(
  prototypes: Iterable<object>,
  workerMarks: MethodMarks<unknown>,
  log: Log,
): void {
  for (const prototype of prototypes) {
    for (const method of [
      ...preDestroyMarks.on(prototype).keys(),
      ...NEST_HOOKS.filter((hook) => hasMethods(prototype, [hook])),
      ...workerMarks.on(prototype).keys(),
    ]) {
      log.warnOnce(
        `${oneLine(classNameOf(prototype))}.${String(method)} will never be called: its class is ` +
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
  // Most applications have no explicit order, and are spared the steps of all their providers here.
  const hasExplicitMark = ({ instance }: Provider): boolean => {
    const marks = preDestroyMarks.on(instance);
    return marks.size > 0 && [...marks.values()].some(hasExplicitOrder);
  };
  if (!registered.some(hasExplicitOrder) && !providers.all.some(hasExplicitMark)) return;
  const steps = [...declared, ...providers.all.flatMap(hooksOf)];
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
