// The hook of a consumer may be its drain: it stops fetching, and waits for the work in hand. Such an
// `onModuleDestroy` or `beforeApplicationShutdown` starts at the trigger, as on Nest alone, and keeps
// its place in Close to end in.
import { once } from 'node:events';
import { SEQUENCE } from '../core/sequence.js';
import type { Settings } from '../core/settings.js';
import type { Trigger } from '../core/source.js';
import type { Step } from '../core/step.js';
import type { Providers } from '../nest-compat/providers.js';
import { show } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { canStopFirst } from './hooks.js';

/** The instances that the option `stopFirst` names. Throws for a token that would do nothing. */
export function providersToStopFirst(
  { given, isTesting }: Settings,
  providers: Providers,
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
    if (isTesting || instances.some(canStopFirst)) return instances;
    throw new Error(
      `${named}, which has no onModuleDestroy() or beforeApplicationShutdown(), or one with ` +
        '@PreDestroy(). To run a decorated hook early, give it a phase.',
    );
  });
}

/** For each shutdown and provider, the end of the hook that has started last. */
const latestHooks = new WeakMap<Trigger, Map<object, Promise<void>>>();

/**
 * Starts a hook after any earlier one of its provider, and gives the two steps that wait for it. The
 * first holds the later phases back, as the jobs of any consumer do. The second is in the hook's own
 * place, and has its outcome.
 */
export function startFirst(hook: Step, shutdown: Trigger): [Step, Step] {
  const { reason } = shutdown;
  const latest = latestHooks.get(shutdown) ?? new Map<object, Promise<void>>();
  latestHooks.set(shutdown, latest);
  // No hook runs inside the call that triggered the shutdown. Nest's hooks take no signal.
  const { signal } = new AbortController();
  const running = Promise.resolve(latest.get(hook.owner!)).then(() => hook.run({ signal, reason }));
  const ended = running.then(ignore, ignore);
  latest.set(hook.owner!, ended);
  const wait: Step = {
    name: `${hook.name} (stopFirst)`,
    ...SEQUENCE.outsideSources,
    run: (context) => Promise.race([ended, once(context.signal, 'abort')]),
    // Past this step, what its jobs use may close under them. But the hook may still end well.
    ignoreFailure: true,
  };
  return [wait, { ...hook, run: () => running }];
}
