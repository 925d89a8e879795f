import { Phase } from '../engine/phase.js';
import { intercept } from '../nest/internals/intercept.js';
import type { WorkSource } from '../nest/work-source.js';
import { countPromise } from './count.js';
import { integration, provides, standIn } from './integration.js';

interface EventHandler {
  handle(event: unknown): unknown;
}

interface EventBus {
  readonly moduleRef: { resolve(...args: unknown[]): Promise<EventHandler> };
  bind(wrapper: { instance?: EventHandler }, ...rest: unknown[]): void;
}

interface Bus {
  execute(message: object, ...rest: unknown[]): unknown;
}

/** Event, command and query handlers finish in Drain, with the events and commands that they raise. */
export const cqrs = integration('cqrs', '@nestjs/cqrs', (host, knows) => {
  let source: WorkSource;
  const count = <T>(subject: object | undefined, result: T): T =>
    countPromise(source, subject?.constructor?.name ?? 'handler', result);
  const counting = (handler: EventHandler): EventHandler =>
    standIn(handler, { handle: (event) => count(handler, handler.handle(event)) });

  function watchEvents(bus: EventBus): void {
    if (!knows(bus, 'bind') || !knows(bus.moduleRef, 'resolve')) return;
    const { bind } = bus;
    // A request-scoped handler is resolved for each event.
    const resolve = (...args: unknown[]): Promise<EventHandler> =>
      count(undefined, bus.moduleRef.resolve(...args).then(counting));
    bus.bind = (wrapper, ...rest) => {
      const instance = wrapper.instance && counting(wrapper.instance);
      bind.call(standIn(bus, { moduleRef: { resolve } }), standIn(wrapper, { instance }), ...rest);
    };
  }

  function watchExecution(bus: Bus): void {
    if (knows(bus, 'execute'))
      intercept(bus, 'execute', (proceed, args) => count(args[0], proceed(...args)));
  }

  return {
    onProvider(provider) {
      if (!provides(provider, 'CqrsModule', 'ObservableBus')) return;
      source ??= host.addSource({ name: 'cqrs', phase: Phase.Drain });
      const is = (className: string): boolean => provides(provider, 'CqrsModule', className);
      if (is('EventBus')) watchEvents(provider.instance as EventBus);
      if (is('CommandBus') || is('QueryBus')) watchExecution(provider.instance as Bus);
    },
  };
});
