// The option `stopFirst`. A consumer's `onModuleDestroy` or `beforeApplicationShutdown` may be what drains
// it: the hook stops fetching, and waits for the work in progress. Under `stopFirst` such a hook starts as
// soon as the shutdown begins, as it does without this library. It keeps its usual place in Close, where the
// shutdown waits for it to end.
import { once } from 'node:events';
import { SEQUENCE } from '../core/sequence.js';
import type { Settings } from '../core/settings.js';
import type { StopContext } from '../core/source.js';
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
    const found = providers.providersFor(token);
    if (found.length === 0) {
      throw new Error(
        `${named}, but the application has no such provider. Give the token of one that is ` +
          'neither request-scoped nor loaded lazily.',
      );
    }
    // A test may have replaced the provider with a mock that has no hooks.
    if (isTesting || found.some(canStopFirst)) return found.map(({ instance }) => instance);
    throw new Error(
      `${named}, which has no onModuleDestroy() or beforeApplicationShutdown(), or one with ` +
        '@PreDestroy(). To run a decorated hook early, give it a phase.',
    );
  });
}

/** For each shutdown and provider, a promise that resolves when the hook that was started last has ended. */
const latestHooks = new WeakMap<StopContext, Map<object, Promise<void>>>();

/**
 * Starts a hook, after any earlier hook of the same provider has ended, and returns two steps that wait for
 * it. The first step holds the later phases back, as the jobs of any consumer do. The second step is at the
 * hook's usual place in the order, and reports the hook's outcome.
 */
export function startHookEarly(hook: Step, shutdown: StopContext): [Step, Step] {
  const { reason } = shutdown;
  const latest = latestHooks.get(shutdown) ?? new Map<object, Promise<void>>();
  latestHooks.set(shutdown, latest);
  // The hook starts from a promise callback, since no hook may run inside the call that triggered the
  // shutdown. Nest's hooks take no signal, so this signal never fires.
  const { signal } = new AbortController();
  const running = Promise.resolve(latest.get(hook.owner!)).then(() => hook.run({ signal, reason }));
  const ended = running.then(ignore, ignore);
  latest.set(hook.owner!, ended);
  const wait: Step = {
    name: `${hook.name} (stopFirst)`,
    ...SEQUENCE.incomingWork,
    run: (context) => Promise.race([ended, once(context.signal, 'abort')]),
    // If this step times out, what the hook's jobs use may close while they run. But the hook may still
    // succeed, so the timeout alone does not fail the shutdown.
    ignoreFailure: true,
  };
  return [wait, { ...hook, run: () => running }];
}
