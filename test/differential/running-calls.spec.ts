import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { types } from 'node:util';
import { expect, jest, test } from '@jest/globals';
import { Inject, Injectable, SetMetadata } from '@nestjs/common';
import { MetadataScanner, ModuleRef, NestFactory, Reflector } from '@nestjs/core';
import { ShutdownModule } from '../../src/index.js';
import { compare, outcomeOf } from '../support/compare.js';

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
        types.isAsyncFunction(method),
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

test('an async stack trace has all the frames of the callers', async () => {
  const seen = await withService(
    () =>
      class Service {
        async outer() {
          await this.inner();
        }
        async inner() {
          await setImmediate();
          throw new Error('boom');
        }
      },
    async function caller(service) {
      try {
        await service.outer();
      } catch ({ stack }) {
        return [...stack.matchAll(/at (?:async )?(.*?) \(.*differential/g)]
          .slice(0, 3)
          .map((match) => match[1]);
      }
    },
  );
  expect(seen).toEqual(['Service.inner', 'Service.outer', 'caller']);
});

test('an arrow field that the constructor has handed on, and an injected function, keep their identity', async () => {
  const injected = async () => {};
  const seen = await compare(async (compile) => {
    const emitter = new EventEmitter();
    @Injectable()
    class Service {
      @Inject('function') injected;
      onPaid = async () => {};
      onShipped = async () => {};
      constructor() {
        emitter.on('paid', this.onPaid);
        this.listen();
      }
      async listen() {
        emitter.on('shipped', this.onShipped);
      }
      onModuleDestroy() {
        emitter.off('paid', this.onPaid).off('shipped', this.onShipped);
      }
    }
    const app = await compile({
      providers: [Service, { provide: 'function', useValue: injected }],
    });
    await app.close();
    return [emitter.eventNames(), app.get(Service).injected === injected];
  });
  expect(seen).toEqual([[], true]);
});

test("with the application's own instanceDecorator, calls on the real instance are counted", async () => {
  const done = [];
  class Service {
    async send() {
      for (let turn = 0; turn < 40; turn++) await setImmediate();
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
