import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { Inject, Injectable, SetMetadata } from '@nestjs/common';
import { MetadataScanner, ModuleRef, NestFactory, Reflector } from '@nestjs/core';
import { ShutdownModule } from '../../src/index.js';
import { afterTest } from '../support/cleanup.js';
import { compare, compareProcesses, outcomeOf } from '../support/compare.js';
import { aroundAsync } from '../support/decorators.js';
import { turns } from '../support/deferred.js';
import { launch } from '../support/launch.js';

/** Each side declares its own class, since prototypes stay wrapped. */
const withService = (declare, scenario) =>
  compare(async (compile) => {
    const Service = declare();
    const app = await (await compile({ providers: [Service] })).init();
    const seen = await scenario(app.get(Service), Service);
    await app.close();
    return seen;
  });

test('results, errors, this, #private fields and the first synchronous part are the same', async () => {
  const error = new Error('boom');
  const seen = await withService(
    () =>
      class {
        #secret = 1;
        calls = 0;
        arrow = async (n) => this.#secret + n;
        async add(a, b) {
          this.calls++;
          return this.#secret + a + b;
        }
        async self() {
          return [this];
        }
        async fail() {
          throw error;
        }
        async *pages() {
          yield 1;
        }
      },
    async (service) => [
      service.add(2, 3) instanceof Promise,
      service.calls,
      await service.add(2, 3),
      await service.arrow.call(undefined, 1),
      await Promise.all([undefined, 7].map((self) => service.self.call(self))),
      await service.fail().catch((thrown) => thrown === error),
      await outcomeOf(() => service.add.call({ calls: 0 })).then(Object.keys),
      await service.pages().next(),
    ],
  );
  expect(seen.slice(0, 6)).toEqual([true, 1, 6, 2, [[undefined], [7]], true]);
});

test("names, metadata, descriptors and other libraries' decorators are the same", async () => {
  const tagged = (_target, _key, descriptor) =>
    void Object.assign(descriptor.value, { tag: 'kept' });
  const cached = (_target, _key, descriptor) => {
    const method = descriptor.value;
    let result;
    descriptor.value = function () {
      return (result ??= method.call(this));
    };
  };
  const seen = await withService(
    () => {
      class Service {
        arrow = async (_a) => {};
        @SetMetadata('role', 'admin') @tagged async guarded(_a, _b) {}
        @cached async once(): Promise<void> {}
      }
      return Service;
    },
    (service, { prototype }) => [
      new Reflector().get('role', service.guarded),
      service.once() === service.once(),
      [service.guarded, service.arrow, service.once].map((method) => [
        method.name,
        method.length,
        method.tag,
        method.constructor.name,
        method[Symbol.toStringTag],
        Object.keys(method),
        Reflect.getOwnMetadataKeys(method),
      ]),
      new MetadataScanner().getAllMethodNames(prototype),
      [Reflect.ownKeys(service), Object.keys(service), Object.keys(prototype)],
    ],
  );
  expect(seen.slice(0, 2)).toEqual(['admin', true]);
});

test.each(['before', 'after'])(
  'a spy that is set %s the start-up works, and is restored',
  async (when) => {
    const seen = await compare(async (compile) => {
      class Base {
        async send() {
          return 'real';
        }
      }
      class Service extends Base {}
      const spyOn = () => jest.spyOn(Base.prototype, 'send').mockResolvedValue('spy');
      let spy = when === 'before' && spyOn();
      const app = await compile({ providers: [Service] });
      spy ||= spyOn();
      const service = app.get(Service);
      const results = [
        await service.send(),
        jest.isMockFunction(service.send),
        spy.mock.calls.length,
      ];
      spy.mockRestore();
      const own = jest.spyOn(service, 'send');
      results.push(await service.send(), own.mock.calls.length);
      await app.close();
      return results;
    });
    expect(seen).toEqual(['spy', true, 1, 'real', 1]);
  },
);

test('a frozen instance with a frozen prototype works', async () => {
  const seen = await withService(
    () => {
      class Service {
        arrow = async () => 'arrow';
        constructor() {
          Object.freeze(this);
        }
        async method() {
          return 'method';
        }
      }
      Object.freeze(Service.prototype);
      return Service;
    },
    async (service) => [await service.arrow(), await service.method()],
  );
  expect(seen).toEqual(['arrow', 'method']);
});

test('moduleRef.create() injects, constructs and fails as it does', async () => {
  const seen = await withService(
    () => {
      class Service {
        @Inject(ModuleRef) moduleRef;
      }
      return Service;
    },
    async ({ moduleRef }, Service) => {
      class Made {
        @Inject(Service) byProperty;
        constructor(@Inject(Service) service) {
          this.seen = [service instanceof Service, new.target === Made];
        }
      }
      class Unresolved {
        constructor(@Inject('absent') _absent) {}
      }
      const [first, second] = await Promise.all([Made, Made].map((type) => moduleRef.create(type)));
      return [
        [...first.seen, first.byProperty === second.byProperty, first !== second],
        await outcomeOf(() => moduleRef.create(Unresolved)),
        await outcomeOf(() => moduleRef.create(undefined)),
      ];
    },
  );
  expect(seen[0]).toEqual([true, true, true, true]);
});

// V8 gives up a shortcut for the whole process once any code breaks its assumption. For example, every spread
// gets slower once one array has an iterator of its own.
test('V8 keeps each of the shortcuts that it keeps on Nest alone', async () => {
  const command = [process.execPath, '--trace-protector-invalidation'];
  const [alone, withModule] = await Promise.all(
    [false, true].map(async (hasModule) => {
      const app = launch('alike', { scenario: 'starts and calls', hasModule }, { command });
      await app.expectExit(0);
      return new Set(app.output.match(/(?<=Invalidating protector cell )\w+/g));
    }),
  );
  expect(withModule).toEqual(alone);
});

test('an error under eight nested calls has the same stack', async () => {
  const { said } = await compareProcesses('nested calls');
  expect(said.filter((line) => line.includes('Service.level'))).toHaveLength(8);
});

// Each wrapper has one frame until its method first awaits, so ten frames hold five such calls.
test('if the last four of them run with no await between, those four are in the stack', async () => {
  const app = launch('alike', { scenario: 'nested calls', hasModule: true, syncLevels: 4 });
  await app.expectExit(0);
  const levels = app.said.flatMap((line) => /Service\.level(\d)/.exec(line)?.[1] ?? []);
  expect(levels.slice(0, 4)).toEqual(['8', '7', '6', '5']);
});

test.each([
  [10, undefined],
  [0, undefined],
  [Infinity, undefined],
  [10, 50],
  [10, 0],
])(
  'a stackTraceLimit of %d, which a call sets to %s, is the same in it and after it',
  async (before, set) => {
    const { stackTraceLimit } = Error;
    afterTest(() => void (Error.stackTraceLimit = stackTraceLimit));
    const seen = await withService(
      () =>
        class {
          async configure() {
            if (set !== undefined) Error.stackTraceLimit = set;
            return [new Error('boom').stack.includes('\n'), Error.stackTraceLimit];
          }
        },
      async (service) => {
        Error.stackTraceLimit = before;
        return [...(await service.configure()), Error.stackTraceLimit];
      },
    );
    expect(seen).toEqual([(set ?? before) > 0, set ?? before, set ?? before]);
  },
);

test.each([
  ['saves and restores', () => Error.stackTraceLimit, (saved) => (Error.stackTraceLimit = saved)],
  ['raises and lowers', () => (Error.stackTraceLimit += 5), () => (Error.stackTraceLimit -= 5)],
  [
    'switches off and restores',
    () => [Error.stackTraceLimit, (Error.stackTraceLimit = 0)][0],
    (saved) => (Error.stackTraceLimit = saved),
  ],
])(
  'a call that %s stackTraceLimit around an await leaves it as it was',
  async (_, before, after) => {
    const { stackTraceLimit } = Error;
    afterTest(() => void (Error.stackTraceLimit = stackTraceLimit));
    const limits = await withService(
      () =>
        class {
          async outer() {
            await this.inner();
          }

          async inner() {
            const saved = before();
            await null;
            after(saved);
          }
        },
      async (service) => {
        Error.stackTraceLimit = 10;
        const seen = new Set();
        for (let call = 0; call < 1000; call++) {
          await service[call % 2 ? 'outer' : 'inner']();
          seen.add(Error.stackTraceLimit);
        }
        return [...seen];
      },
    );
    expect(limits).toEqual([10]);
  },
);

describe('the result of a decorated method', () => {
  test('is not looked at', async () => {
    const seen = await compare(async (compile) => {
      const reads = [];
      const spy = (name) => ({ get: () => void reads.push(name), enumerable: true });
      const values = [
        Object.defineProperty({}, Symbol.toStringTag, spy('tag')),
        Object.defineProperty(new Error('boom'), 'stack', spy('stack')),
        Object.create(new Proxy({}, { has: () => reads.push('has') })),
      ];
      class Service {
        @aroundAsync async find(index): Promise<object> {
          return values[index % 3];
        }
      }
      const app = await compile({ providers: [Service] });
      for (let index = 0; index < 600; index++) await app.get(Service).find(index);
      await app.close();
      return reads;
    });
    expect(seen).toEqual([]);
  });

  test('is not kept, even if the event loop never turns between the calls', async () => {
    const command = [process.execPath, '--expose-gc'];
    const { said } = await compareProcesses('large results', undefined, { command });
    expect(said).toEqual(['most are collected: true']);
  });

  test.each([
    ['handled by a decorator', 'handled'],
    ['unhandled by a decorator', 'unhandled boom'],
  ])('that is rejected and %s stays so', async (scenario, line) => {
    expect((await compareProcesses(scenario)).said[0]).toBe(line);
  });
});

test('a synchronous method is not wrapped, nor is one with no decorator that returns a promise', async () => {
  const seen = await compare(async (compile) => {
    class Service {
      @SetMetadata('role', 'admin') sync(): number {
        return 1;
      }
      plain(): Promise<void> {
        return setImmediate();
      }
    }
    const before = Object.getOwnPropertyDescriptors(Service.prototype);
    await (await compile({ providers: [Service] })).close();
    return ['sync', 'plain'].map((key) => Service.prototype[key] === before[key].value);
  });
  expect(seen).toEqual([true, true]);
});

// The source of a Jest spy only forwards its arguments, as that of an arrow from an older SWC does.
test('a spy that is on the class before it is built, or in a field, is not wrapped', async () => {
  const seen = await compare(async (compile) => {
    const field = jest.fn();
    class Service {
      field = field;
      async method() {}
    }
    const spy = jest.spyOn(Service.prototype, 'method');
    const app = await compile({ providers: [Service] });
    await app.close();
    return [app.get(Service).method === spy, app.get(Service).field === field];
  });
  expect(seen).toEqual([true, true]);
});

describe('an async arrow field keeps its identity', () => {
  const NAME = 'onPaid';
  const subscribe = (bus, listeners) => bus.on('paid', listeners.onPaid);
  class Base {
    listen(bus) {
      bus.on('paid', this.onPaid);
    }
  }

  test.each(
    Object.entries({
      'by its name': (bus) =>
        class {
          onPaid = async () => {};
          constructor() {
            bus.on('paid', this.onPaid);
          }
        },
      'by a computed name': (bus) =>
        class {
          onPaid = async () => {};
          constructor() {
            bus.on('paid', this[NAME]);
          }
        },
      'by destructuring': (bus) =>
        class {
          onPaid = async () => {};
          constructor() {
            const { onPaid } = this;
            bus.on('paid', onPaid);
          }
        },
      'through a helper': (bus) =>
        class {
          onPaid = async () => {};
          subscription = subscribe(bus, this);
        },
      'through an inherited method': (bus) =>
        class extends Base {
          onPaid = async () => {};
          constructor() {
            super();
            super.listen(bus);
          }
        },
      'through a bound method': (bus) =>
        class extends Base {
          onPaid = async () => {};
          subscriptions = [bus].map(this.listen.bind(this));
        },
      'as it assigns it': (bus) =>
        class {
          constructor() {
            bus.on('paid', (this.onPaid = async () => {}));
          }
        },
      'before it assigns it': (bus) =>
        class {
          constructor() {
            const onPaid = async () => {};
            bus.on('paid', onPaid);
            this.onPaid = onPaid;
          }
        },
    }),
  )('if the constructor hands it on %s', async (_, declare) => {
    expect(await listenersLeft((bus) => ({ useClass: declare(bus) }))).toEqual([1, 0]);
  });

  test('if a factory hands it on', async () => {
    const provide = (bus) => {
      @Injectable()
      class Service {
        onPaid = async () => {};
      }
      const service = new Service();
      return { useFactory: () => (subscribe(bus, service), service) };
    };
    expect(await listenersLeft(provide)).toEqual([1, 0]);
  });

  const listenersLeft = (provide) =>
    compare(async (compile) => {
      const bus = new EventEmitter();
      const app = await compile({ providers: [{ provide: 'it', ...provide(bus) }] });
      await app.close();
      const before = bus.listenerCount('paid');
      return [before, bus.off('paid', app.get('it').onPaid).listenerCount('paid')];
    });
});

test('an injected async function keeps its identity', async () => {
  const injected = async () => {};
  const seen = await compare(async (compile) => {
    class Service {
      @Inject('function') injected;
    }
    const app = await compile({
      providers: [Service, { provide: 'function', useValue: injected }],
    });
    await app.close();
    return app.get(Service).injected === injected;
  });
  expect(seen).toBe(true);
});

test("with the application's own instanceDecorator, calls on the real instance are counted", async () => {
  const done = [];
  class Service {
    async send() {
      await turns();
      done.push('sent');
    }
  }
  const instanceDecorator = (instance) =>
    instance instanceof Service
      ? new Proxy(instance, { get: (real, key) => real[key]?.bind?.(real) })
      : instance;
  const imports = [ShutdownModule.forRoot({ signals: [], handleCrashes: false })];
  const app = await NestFactory.createApplicationContext(
    { module: class {}, imports, providers: [Service] },
    { logger: false, instrument: { instanceDecorator } },
  );
  void app.get(Service).send();
  await app.close();
  expect(done).toEqual(['sent']);
});
