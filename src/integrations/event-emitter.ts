import { nextTurn } from '../engine/clock.js';
import { Phase } from '../engine/phase.js';
import { intercept } from '../nest/internals/intercept.js';
import { countPromise } from './count.js';
import { integration, provides } from './integration.js';

type Listener = ((...args: unknown[]) => unknown) & { _origin?: Listener };

interface Emitter {
  /** Every way to add a listener ends here. */
  _on(event: unknown, listener: Listener, ...rest: unknown[]): unknown;
}

/** Listeners that return a promise finish in Drain, with the events that they raise. */
export const eventEmitter = integration('eventEmitter', '@nestjs/event-emitter', (host, knows) => ({
  onProvider(provider) {
    if (
      !provides(provider, 'EventEmitterModule', 'EventEmitter') ||
      !knows(provider.instance, '_on')
    )
      return;
    const source = host.addSource({ name: 'event-emitter', phase: Phase.Drain });
    const listeners = {
      begin(name: string) {
        const end = source.begin(name);
        // A listener with `async: true` starts a turn after its event, and must not be missed.
        return () => (host.stopping.aborted ? void nextTurn().then(end) : end());
      },
    };

    intercept(provider.instance as Emitter, '_on', (proceed, [event, listener, ...rest]) => {
      if (typeof listener !== 'function') return proceed(event, listener, ...rest);
      const name = `event ${String(event)}`;
      const counted = new Proxy(listener, {
        apply: (target, self, args) => countPromise(listeners, name, target.apply(self, args)),
        // This is what `off()` finds a wrapped listener by.
        get: (target, key) =>
          key === '_origin' ? (target._origin ?? target) : Reflect.get(target, key),
      });
      return proceed(event, counted, ...rest);
    });
  },
}));
