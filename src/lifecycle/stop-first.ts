// The hook of a consumer may be its drain: it stops fetching, and waits for the work in hand. Such an
// `onModuleDestroy` starts at the trigger, as on Nest alone, and keeps its place in Close to end in.
import { once } from 'node:events';
import type { ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import type { Providers } from '../nest-compat/providers.js';
import { show } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { hasPlainDestroyHook } from './hooks.js';
import { SEQUENCE } from './sequence.js';
import type { Settings } from './settings.js';

/** The instances that the option `stopFirst` names. Throws for a token that would do nothing. */
export function providersToStopFirst(
  { given, isTesting }: Pick<Settings, 'given' | 'isTesting'>,
  providers: Pick<Providers, 'instancesFor'>,
): object[] {
  return (given.stopFirst ?? []).flatMap((token) => {
    const named = `ShutdownModule: stopFirst names ${typeof token === 'function' ? token.name : show(token)}`;
    const instances = providers.instancesFor(token);
    if (instances.length === 0) {
      throw new Error(
        `${named}, but the application has no such provider. Give the token of one that is ` +
          'neither request-scoped nor loaded lazily.',
      );
    }
    // A test may have put a mock in its place.
    if (isTesting || instances.some(hasPlainDestroyHook)) return instances;
    throw new Error(
      `${named}, which has no onModuleDestroy(), or one with @PreDestroy(). To run a decorated ` +
        'hook early, give it a phase.',
    );
  });
}

/**
 * Starts a hook, and gives the two steps that wait for it. The first holds the later phases back, as
 * the jobs of any consumer do. The second is in the hook's own place, and has its outcome.
 */
export function startFirst(hook: Step, reason: ShutdownReason): [Step, Step] {
  // No hook runs inside the call that triggered the shutdown. Nest's hooks take no signal.
  const { signal } = new AbortController();
  const running = Promise.resolve().then(() => hook.run({ signal, reason }));
  const ended = running.then(ignore, ignore);
  const wait: Step = {
    name: `${hook.name} (stopFirst)`,
    ...SEQUENCE.outsideSources,
    run: (context) => Promise.race([ended, once(context.signal, 'abort')]),
    // The end of Intake is no failure, since the hook has the time of Close.
    pending: () => [],
  };
  return [wait, { ...hook, run: () => running }];
}
