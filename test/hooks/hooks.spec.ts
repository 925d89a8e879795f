import { setImmediate } from 'node:timers/promises';
import { beforeEach, describe, expect, jest, test } from '@jest/globals';
import {
  Controller,
  forwardRef,
  Global,
  Inject,
  Injectable,
  Module,
  Scope,
  UseGuards,
} from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  BackgroundWorker,
  CallGate,
  Phase,
  PreDestroy,
  ShutdownModule,
  ShutdownService,
  Swappable,
} from '../../src/index.js';
import { compile, start, stepNamed } from '../support/app-rig.js';
import { forever } from '../support/deferred.js';
import { isAtLeast } from '../support/packages.js';

let calls;
beforeEach(() => void (calls = []));
/** It takes some turns, so that a hook which does not wait for it overtakes it. */
const slowly = async (name) => {
  await setImmediate();
  await setImmediate();
  calls.push(name);
};

@Injectable()
class Db {
  onModuleDestroy() {
    calls.push('db');
  }
}

class Hooked {
  @PreDestroy()
  stop() {
    return slowly(this.constructor.name);
  }
}

describe('where hooks work', () => {
  test('on inherited methods, controllers, guards and module classes', async () => {
    @Injectable()
    class Service extends Hooked {}
    @Injectable()
    class Guard extends Hooked {
      canActivate = () => true;
    }
    @Controller()
    @UseGuards(Guard)
    class Routes extends Hooked {}
    @Module({ providers: [Service], controllers: [Routes] })
    class Feature extends Hooked {}
    const report = await (await start({ imports: [Feature] })).close();
    expect(calls.toSorted()).toEqual(['Feature', 'Guard', 'Routes', 'Service']);
    expect(calls.at(-1)).toBe('Feature');
    expect(stepNamed(report, 'Service.stop')).toMatchObject({ phase: 'close', status: 'ok' });
  });

  test('on factory, value and aliased providers, once for each instance', async () => {
    class Made extends Hooked {}
    class Value extends Hooked {}
    const value = Object.freeze(new Value());
    const { close } = await start({
      providers: [
        Db,
        { provide: 'db alias', useExisting: Db },
        { provide: 'made', useFactory: async () => new Made(), inject: ['db alias'] },
        { provide: 'made again', useFactory: (made) => made, inject: ['made'] },
        { provide: 'value', useValue: value },
        { provide: 'same value', useValue: value },
        { provide: 'nothing', useValue: null },
      ],
    });
    await close();
    expect(calls.filter((name) => name !== 'Value')).toEqual(['Made', 'db']);
    expect(calls).toHaveLength(3);
  });

  test('on a class whose constructor returns a Proxy that hides it, as PrismaClient does', async () => {
    class Client {
      constructor() {
        return new Proxy(this, { getPrototypeOf: () => Object.prototype });
      }
    }
    class Built extends Client {
      @Inject(Db) db;
      @BackgroundWorker()
      work() {
        calls.push('worker');
      }
      @PreDestroy()
      stop() {
        return slowly('built');
      }
    }
    class Made extends Client {
      @PreDestroy({ phase: 'final' })
      stop() {
        calls.push('made');
      }
    }
    class Replaced extends Made {}
    const { close } = await start({
      providers: [
        Db,
        { provide: 'built', useClass: Built },
        { provide: Made, useFactory: () => new Made() },
        { provide: Replaced, useValue: new Client() },
      ],
    });
    expect((await close()).clean).toBe(true);
    expect(calls).toEqual(['worker', 'built', 'db', 'made']);
  });

  test('on each transient instance, between its consumer and its dependency', async () => {
    @Injectable({ scope: Scope.TRANSIENT })
    class Session extends Hooked {
      @Inject(Db) db;
    }
    const consumer = (name) => ({
      provide: name,
      useFactory: () => ({ onModuleDestroy: () => slowly('user') }),
      inject: [Session],
    });
    await (await start({ providers: [Db, Session, consumer('a'), consumer('b')] })).close();
    expect(calls).toEqual(['user', 'user', 'Session', 'Session', 'db']);
  });

  test('in a lazily loaded module', async () => {
    @Module({ providers: [Db], exports: [Db] })
    class DbModule {}
    @Injectable()
    class Lazy extends Hooked {
      @Inject(Db) db;
    }
    @Module({ imports: [DbModule], providers: [Lazy] })
    class LazyModule {}
    const { app, close } = await start({ imports: [DbModule] });
    await app.get(LazyModuleLoader).load(() => LazyModule);
    await close();
    // Nest 10 and 11.0 build a second Db for the lazy module.
    expect(calls).toEqual(
      isAtLeast('@nestjs/core', '11.1') ? ['Lazy', 'db'] : ['db', 'Lazy', 'db'],
    );
  });

  test('in a forwardRef cycle, with a hook that its constructor registers', async () => {
    @Injectable()
    class A extends Hooked {
      constructor(
        @Inject(forwardRef(() => 'b')) _b,
        @Inject(Db) _db,
        @Inject(ShutdownService) shutdown,
      ) {
        super();
        shutdown.register(() => slowly('registered'), { name: 'registered', owner: this });
      }
    }
    @Injectable()
    class B extends Hooked {
      constructor(@Inject(forwardRef(() => A)) _a) {
        super();
      }
    }
    await (await start({ providers: [Db, A, { provide: 'b', useClass: B }] })).close();
    expect(calls.toSorted()).toEqual(['A', 'B', 'db', 'registered']);
    expect(calls.at(-1)).toBe('db');
  });

  test('not on a request-scoped provider, and the start-up says so', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class PerRequest extends Hooked {}
    const { logged, close } = await start({ providers: [PerRequest] });
    expect(logged.warn).toEqual([
      expect.stringMatching(/PerRequest\.stop will never be called.*request-scoped/),
    ]);
    await close();
    expect(calls).toEqual([]);
  });
});

describe('order', () => {
  test('a dependency closes last, even where Nest would close it first', async () => {
    @Injectable()
    class Repository {
      @Inject(Db) db;
    }
    @Injectable()
    class Audit {
      @Inject(Repository) repository;
      onModuleDestroy = () => slowly('audit');
    }
    @Module({ providers: [Db], exports: [Db] })
    class DbModule {}
    @Global()
    @Module({ imports: [DbModule], providers: [Repository, Audit] })
    class AuditModule {}
    await (await start({ imports: [DbModule, AuditModule] })).close();
    expect(calls).toEqual(['audit', 'db']);
  });

  test("unrelated native hooks keep Nest's own order", async () => {
    const moduleOf = (name, imports = []) => {
      const hooks = Object.fromEntries(
        ['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'].map((hook) => [
          hook,
          (...args) =>
            (name === 'a' ? slowly : (call) => calls.push(call))(`${name} ${hook} ${args}`),
        ]),
      );
      return { module: class {}, imports, providers: [{ provide: name, useValue: hooks }] };
    };
    const imports = () => [
      moduleOf('a', [moduleOf('deep')]),
      moduleOf('b'),
      { ...moduleOf('global'), global: true },
    ];
    await (await Test.createTestingModule({ imports: imports() }).compile()).close('SIGTERM');
    const stock = calls.splice(0);
    await (await start({ imports: imports() })).app.close('SIGTERM');
    expect(stock).toHaveLength(12);
    expect(calls).toEqual(stock);
  });

  test("one provider's hooks run as declared, a subclass first, and each method once", async () => {
    class Base {
      @PreDestroy() base() {
        calls.push('base');
      }
      @PreDestroy() overridden() {
        calls.push('never');
      }
    }
    @Injectable()
    class Service extends Base {
      @PreDestroy() first() {
        return slowly('first');
      }
      @PreDestroy() onModuleDestroy() {
        return slowly('native');
      }
      overridden() {
        calls.push('overridden');
      }
    }
    await (await start({ providers: [Service] })).close();
    expect(calls).toEqual(['first', 'native', 'overridden', 'base']);
  });

  test("Final follows Nest's last hook, and a hook with no owner follows the owned ones", async () => {
    const native = {
      provide: 'native',
      useValue: { onApplicationShutdown: () => slowly('last of Nest') },
    };
    const { shutdown, close } = await start({ providers: [Hooked, native] });
    shutdown.register(() => calls.push('final'), { name: 'final', phase: Phase.Final });
    shutdown.register(() => calls.push('unowned'), { name: 'unowned' });
    shutdown.register(() => calls.push('never'), { name: 'unregistered' })();
    await close();
    expect(calls).toEqual(['Hooked', 'unowned', 'last of Nest', 'final']);
  });

  test('a priority against the injection order is obeyed, with a warning that names both', async () => {
    @Injectable()
    class Late {
      @Inject(Db) db;
      @PreDestroy({ priority: -1 }) flush() {
        calls.push('late');
      }
    }
    const { logged, close } = await start({ providers: [Db, Late] });
    expect(logged.warn).toEqual([
      expect.stringMatching(/^Db\.onModuleDestroy .* runs before Late\.flush/),
    ]);
    await close();
    expect(calls).toEqual(['db', 'late']);
  });

  test('a CallGate and a Swappable close by themselves, after what injects them', async () => {
    @Injectable()
    class Payments {
      @Inject('gate') gate;
      @Inject('pool') pool;
      @PreDestroy()
      async settle() {
        await setImmediate();
        void this.gate.run(() => slowly('reply'));
        await this.pool.use(() => calls.push('query'));
      }
    }
    const { app, close } = await start({
      providers: [
        Payments,
        { provide: 'gate', useValue: new CallGate() },
        { provide: 'pool', useFactory: () => new Swappable('pool', () => calls.push('disposed')) },
      ],
    });
    expect(stepNamed(await close(), 'gate.close').status).toBe('ok');
    expect(calls).toEqual(['query', 'disposed', 'reply']);
    await expect(app.get('gate').run(forever)).rejects.toThrow('closed');
  });
});

describe('failures', () => {
  const unreadable = () => {
    throw new Error('unreadable');
  };

  test.each(['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'])(
    '%s that throws or hangs is named, and stops nothing',
    async (hook) => {
      const { shutdown, logged, close } = await start(
        {
          providers: [
            { provide: 'Throws', useValue: { [hook]: () => Promise.reject(new Error('boom')) } },
            { provide: 'Hangs', useValue: { [hook]: forever } },
          ],
        },
        { timeout: '400ms' },
      );
      shutdown.register(() => calls.push('final'), { name: 'final', phase: Phase.Final });
      const report = await close();
      expect(stepNamed(report, `Throws.${hook}`).status).toBe('failed');
      expect(stepNamed(report, `Hangs.${hook}`).status).toBe('timed-out');
      expect(logged.error[0]).toMatch(
        new RegExp(`^Throws.${hook} \\(close\\) failed: boom\\nError: boom\\n +at `),
      );
      expect(logged.warn[0]).toMatch(/2 of \d+ steps failed or timed out/);
      expect(calls).toEqual(['final']);
    },
  );

  test('a provider that cannot even be looked at is named, and the rest still runs', async () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    const { close } = await start({ providers: [Db, { provide: 'revoked', useValue: proxy }] });
    revoke();
    expect(stepNamed(await close(), 'revoked').status).toBe('failed');
    expect(calls).toEqual(['db']);
  });

  test.each([
    [
      'whose message cannot be read',
      () => Object.defineProperty(new Error(), 'message', { get: unreadable }),
    ],
    [
      'whose stack cannot be read',
      () => Object.defineProperty(new Error('x'), 'stack', { get: unreadable }),
    ],
    ['that throws at every look', () => new Proxy({}, { get: unreadable, ownKeys: unreadable })],
    ['that is no object', () => Symbol('odd')],
  ])('an error %s is named, and the rest still runs', async (_, create) => {
    const { shutdown, logged, close } = await start({ providers: [Db] });
    const hook = () => {
      throw create();
    };
    shutdown.register(hook, { name: 'odd', phase: Phase.Flush });
    const failures = (await close()).steps.filter(({ status }) => status !== 'ok');
    expect(failures.map(({ name }) => name)).toEqual(['odd']);
    expect(logged.error[0]).toMatch(/^odd \(flush\) failed: /);
    expect(logged.warn[0]).toContain('failed or timed out: odd');
    expect(calls).toEqual(['db']);
  });

  test('a hook is given the reason, and a signal that fires at its timeout', async () => {
    @Injectable()
    class Slow {
      @PreDestroy({ phase: Phase.Flush, timeout: '10ms', name: 'slow flush' })
      async flush({ signal, reason }) {
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        await slowly(reason.kind);
      }
    }
    const report = await (await start({ providers: [Slow, Db] })).close();
    expect(stepNamed(report, 'slow flush')).toMatchObject({ phase: 'flush', status: 'timed-out' });
    expect(calls).toEqual(['close', 'db']);
  });

  test.each([
    [
      'a property',
      () => {
        class A {
          @PreDestroy() close = () => {};
        }
        return A;
      },
    ],
    [
      'an accessor',
      () => {
        class A {
          @PreDestroy() get close() {
            return 1;
          }
        }
        return A;
      },
    ],
    [
      'a static member',
      () => {
        class A {
          @PreDestroy() static close() {}
        }
        return A;
      },
    ],
  ])('@PreDestroy on %s is refused', (kind, declare) => {
    expect(declare).toThrow(
      `@PreDestroy() on A.close: what it decorates must be an instance method, but got '${kind}'.`,
    );
  });

  test('a bad hook option is refused with its place', async () => {
    const declare = () => {
      class A {
        @PreDestroy({ phase: 'closing' }) close() {}
      }
      return A;
    };
    expect(declare).toThrow(/on A\.close: phase must be one of 'announce', .* but got 'closing'/);
    const { shutdown, close } = await start();
    expect(() => shutdown.register(() => {}, { name: 'x', priority: NaN })).toThrow(
      /priority must be a finite number/,
    );
    expect(() => shutdown.register(() => {}, {})).toThrow(/name must be a non-empty string/);
    await close();
    expect(() => shutdown.register(() => {}, { name: 'late' })).toThrow('late was refused');
  });

  test('a bad module option fails the start-up, also from a factory', async () => {
    await expect(compile({}, { timeout: -5 })).rejects.toThrow(/timeout must be .* but got -5/);
    const imports = [
      ShutdownModule.forRootAsync({ useFactory: async () => ({ reserve: 'much' }) }),
    ];
    await expect(compile({ imports })).rejects.toThrow(/reserve must be .* but got 'much'/);
  });
});

test('with the module imported twice and close() called thrice, a hook runs once and a spy sees it', async () => {
  const imports = [
    ShutdownModule,
    ShutdownModule.forRootAsync({ useFactory: async () => ({ timeout: '9s' }) }),
  ];
  const { app, shutdown } = await start({ imports, providers: [Db] });
  const spy = jest.spyOn(app.get(Db), 'onModuleDestroy');
  await Promise.all([app.close(), app.close()]);
  await app.close();
  expect(spy.mock.calls).toEqual([[]]);
  expect(shutdown.plan().timeoutMs).toBe(9000);
});

test('a hook with a name of its own that times out is named once, and not by its method too', async () => {
  const stuck = [];
  class Cache {
    @PreDestroy({ name: 'redis', timeout: '20ms' }) async close() {
      await new Promise((resolve) => stuck.push(resolve));
    }
  }
  const { close, logged } = await start({ providers: [Cache] }, { timeout: '1s' });
  const report = await close();
  expect(logged.error).toEqual(['redis (close) timed out after 20 ms.']);
  expect(report.work).toEqual([]);
});
