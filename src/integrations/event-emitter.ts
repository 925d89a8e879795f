import { Phase } from '../core/phase.js';
import type { InFlight } from '../tracking/in-flight.js';
import { nextTurn } from '../util/clock.js';
import type { Method } from '../util/patch.js';
import { chainOf, isObject } from '../util/shape.js';
import { asText } from '../util/text.js';
import { defineIntegration, type Kit } from './integration.js';

type Listener = Method & { _origin?: Listener; _async?: boolean };

/** The members that we use of an emitter of eventemitter2 6. */
interface Emitter {
  emit: Method;
  emitAsync: Method;
  /** Every way to add a listener for an event goes through this method. */
  _on(event: unknown, listener: Listener, prepend: unknown, options: unknown): unknown;
}

/** The fields in which `emit()` looks for listeners. */
const STORES = new Set<PropertyKey>(['_events', '_all', 'listenerTree']);

const nameOf = (event: unknown): string => `event ${asText(event)}`;

/** Listeners that return a promise finish in Drain, with the events that they raise. */
export const eventEmitter = defineIntegration({
  option: 'eventEmitter',
  package: '@nestjs/event-emitter',
  versions: '2 to 12',
  setUp(kit) {
    kit.onInstance<Emitter>(['emitAsync', 'prependAny', 'listenTo'], (emitter, _, holder) => {
      const { work } = kit.addSource({ name: 'event-emitter', phase: Phase.Drain, holder });
      watchEmits(kit, emitter, work);
      watchDeferredListeners(kit, emitter, work);
    });
  },
});

/**
 * Counts the promises that listeners return. The emitter finds, lists and removes listeners by their
 * identity, so the stored listeners must not be replaced. Instead, `emit()` runs on a Proxy of the emitter,
 * through which it sees each listener wrapped.
 */
function watchEmits(kit: Kit, emitter: Emitter, work: InFlight): void {
  const proxyOf = (real: object, event: unknown): object => {
    const watched = (listener: Listener): Listener =>
      Object.assign(
        (...args: unknown[]): unknown => {
          const result = work.watchCall(nameOf(event), () => listener.apply(emitter, args));
          // A listener with `async: true` starts one turn after its event. Count that turn, so that the
          // shutdown does not miss the listener.
          if (listener._async && kit.isStopping) {
            void nextTurn().then(work.begin(nameOf(event)));
          }
          return result;
        },
        { _async: listener._async },
      );
    const store = (value: unknown): unknown => {
      if (typeof value === 'function') return watched(value as Listener);
      if (Array.isArray(value)) return value.map(store);
      if (!isObject(value)) return value;
      return new Proxy(value, { get: (node, key) => store(Reflect.get(node, key)) });
    };
    return new Proxy(real, {
      get: (_, key) => (STORES.has(key) ? store(Reflect.get(real, key)) : Reflect.get(real, key)),
    });
  };
  const subclasses = chainOf(Object.getPrototypeOf(emitter)).slice(0, -1);
  for (const emit of ['emit', 'emitAsync'] as const) {
    // A subclass's own `emit()` may use `#private` fields, which a Proxy does not have.
    if (subclasses.some((prototype) => Object.hasOwn(prototype, emit))) continue;
    kit.patch(emitter, emit, (proceed, args, self) => proceed.apply(proxyOf(self, args[0]), args));
  }
}

/**
 * Counts the listeners that are added with the option `async` or `nextTick`. For those, the emitter stores a
 * wrapper of its own, which may drop the listener's result.
 */
function watchDeferredListeners(kit: Kit, emitter: Emitter, work: InFlight): void {
  kit.patch(emitter, '_on', (proceed, args) => {
    const [event, listener, prepend, options] = args;
    const { async, nextTick } = Object(options) as Record<string, unknown>;
    const isDeferred = options === false || async || nextTick;
    if (!isDeferred || typeof listener !== 'function' || typeof event === 'function') {
      return proceed(...args);
    }
    const watched = new Proxy(listener, {
      apply: (_, self, given) => work.watchCall(nameOf(event), () => listener.apply(self, given)),
      // The emitter copies `_origin` to its own wrapper, and `off()` finds the listener by it.
      get: (_, key) =>
        key === '_origin' ? (listener._origin ?? listener) : Reflect.get(listener, key),
    });
    return proceed(event, watched, prepend, options);
  });
}
