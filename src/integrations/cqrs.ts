import { Phase } from '../engine/phase.js';
import type { InFlight } from '../tracking/in-flight.js';
import { classNameOf, viewOf } from '../util/shape.js';
import { defineIntegration } from './integration.js';
import type { Members } from './members.js';

interface EventHandler {
  handle(event: unknown): unknown;
}

interface EventBus {
  /** Resolves a request-scoped handler for each event. */
  readonly moduleRef: { resolve(...args: unknown[]): Promise<EventHandler> };
  /** Subscribes one handler. It reads `wrapper.instance` for each event. */
  bind(wrapper: { readonly instance?: EventHandler }, ...rest: unknown[]): void;
}

interface Bus {
  execute(message: object, ...rest: unknown[]): unknown;
}

const EVENT_BUS: Members<EventBus> = { moduleRef: { resolve: 'function' }, bind: 'function' };

/** Event, command and query handlers finish in Drain, with the events and commands that they raise. */
export const cqrs = defineIntegration({
  option: 'cqrs',
  package: '@nestjs/cqrs',
  versions: '11 and 12',
  setUp(kit) {
    let work: InFlight;
    const addSource = (): unknown =>
      (work ??= kit.addSource({ name: 'cqrs', phase: Phase.Drain }).work);
    const watch = <T>(subject: unknown, result: T): T =>
      work.watch(classNameOf(subject) ?? 'handler', result);
    // The bus would itself start a lazy query that a handler returns.
    const watched = (handler: EventHandler): EventHandler =>
      viewOf(handler, {
        handle: (event) => watch(handler, Promise.resolve(handler.handle(event))),
      });

    kit.onInstance<EventBus>(['publishAll', 'registerSagas'], EVENT_BUS, (bus) => {
      addSource();
      const resolve = (...args: unknown[]): Promise<EventHandler> =>
        watch(undefined, bus.moduleRef.resolve(...args).then(watched));
      kit.patch(bus, 'bind', (proceed, [wrapper, ...rest], self) => {
        const watchedWrapper = viewOf(wrapper, {
          get instance() {
            return wrapper.instance && watched(wrapper.instance);
          },
        });
        proceed.call(viewOf(self, { moduleRef: { resolve } }), watchedWrapper, ...rest);
      });
    });

    for (const idOf of ['getCommandId', 'getQueryId']) {
      kit.onInstance<Bus>([idOf, 'registerHandler'], { execute: 'function' }, (bus) => {
        addSource();
        kit.patch(bus, 'execute', (proceed, args) => watch(args[0], proceed(...args)));
      });
    }
  },
});
