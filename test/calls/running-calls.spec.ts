import { Readable } from 'node:stream';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { beforeEach, describe, expect, test } from '@jest/globals';
import { Inject, Injectable, Module, Scope, SetMetadata } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { concatMap, range } from 'rxjs';
import {
  BackgroundWorker,
  CallGate,
  ExecutorModule,
  getExecutorToken,
  Phase,
  PreDestroy,
  ShutdownModule,
  ShutdownService,
} from '../../src/index.js';
import { phaseBegins, start, stepNamed } from '../support/app-rig.js';
import { afterTest } from '../support/cleanup.js';
import { aroundAsync } from '../support/decorators.js';
import { deferred, turns } from '../support/deferred.js';

let rows;
beforeEach(() => void (rows = []));

/** It takes some turns, so that a shutdown which does not wait for it overtakes it. */
async function write(row) {
  await turns();
  rows.push(row);
}

/** A promise that could still settle, and does so only after the test. */
function hang() {
  const { promise, resolve } = deferred();
  afterTest(resolve);
  return promise;
}

@Injectable()
class Db {
  @Inject(ModuleRef) moduleRef;
  onModuleDestroy() {
    rows.push('db closed');
  }
}

class Base {
  @Inject(Db) db;
  async inherited() {
    await write('done');
  }
}

@Injectable()
class Mail extends Base {
  arrow = async () => write('done');
  bound = this.send.bind(this);

  async send(work = () => write('done')) {
    await work();
  }

  @aroundAsync
  async decorated(): Promise<void> {
    await write('done');
  }

  @SetMetadata('role', 'admin')
  declared(): Promise<void> {
    return write('done');
  }

  @PreDestroy({ phase: Phase.Flush })
  flush() {
    rows.push('flushed');
  }
}

const withMail = (metadata = {}, options = {}) =>
  start({ ...metadata, providers: [Db, Mail, ...(metadata.providers ?? [])] }, options);

describe('a call that nobody awaits', () => {
  test.each(['send', 'inherited', 'arrow', 'bound', 'decorated', 'declared'])(
    'of %s() ends before Flush',
    async (method) => {
      const { app, close } = await withMail();
      void app.get(Mail)[method]();
      expect((await close()).clean).toBe(true);
      expect(rows).toEqual(['done', 'flushed', 'db closed']);
    },
  );

  test('that only passes the promise of another on is counted once, as that other call', async () => {
    class Facade {
      @Inject(Mail) mail;
      @SetMetadata('role', 'admin')
      send(): Promise<void> {
        return this.mail.send(hang);
      }
    }
    const { app, close } = await withMail({ providers: [Facade] }, { timeout: '1s' });
    void app.get(Facade).send();
    expect((await close()).stillRunning).toEqual(['Mail.send']);
  });

  const _define_property = (target, key, value) => (target[key] = value);
  test.each([
    [
      'assigned',
      class {
        constructor() {
          // All of this is only a comment.
          this.arrow = async () => write('done');
        }
      },
    ],
    [
      "defined by a compiler's helper",
      class {
        constructor() {
          _define_property(this, 'arrow', async () => write('done'));
        }
      },
    ],
  ])('of an arrow field that is %s ends before Flush', async (_, Service) => {
    const { app, close } = await withMail({ providers: [Service] });
    void app.get(Service).arrow();
    await close();
    expect(rows).toEqual(['done', 'flushed', 'db closed']);
  });

  test('of a decorated method is awaited among many that have ended', async () => {
    const { app, close } = await withMail();
    for (let call = 0; call < 20; call++) await app.get(Mail).declared();
    for (let call = 0; call < 20; call++) void app.get(Mail).declared();
    await close();
    expect(rows.indexOf('flushed')).toBe(40);
  });

  test.each([
    ['request-scoped', { provide: 'it', useClass: Base, scope: Scope.REQUEST }],
    ['transient', { provide: 'it', useClass: Base, scope: Scope.TRANSIENT }],
    ['@Injectable() and from a factory', { provide: 'it', useFactory: () => new Mail() }],
  ])('of a provider that is %s ends before the database closes', async (_, provider) => {
    const { app, close } = await start({ providers: [Db, provider] });
    void (await app.resolve('it')).inherited();
    await close();
    expect([rows[0], rows.at(-1)]).toEqual(['done', 'db closed']);
  });

  test.each([
    ['Object.create()', (app) => Object.create(Object.create(app.get(Mail)))],
    ['moduleRef.create()', (app) => app.get(Db).moduleRef.create(class Made extends Base {})],
  ])('on an object from %s ends before Flush', async (_, make) => {
    const { app, close } = await withMail();
    await make(app);
    void (await make(app)).inherited();
    expect((await close()).clean).toBe(true);
    expect(rows).toEqual(['done', 'flushed', 'db closed']);
  });

  test('of the constructor of a class from moduleRef.create() is cut by what that injects', async () => {
    const closed = deferred();
    class Export {
      constructor(@Inject('pool') _pool) {
        void this.run();
      }
      async run() {
        await closed.promise;
      }
    }
    const pool = { provide: 'pool', useValue: { onModuleDestroy: () => closed.resolve() } };
    const { app, shutdown } = await start({ providers: [Db, pool] }, { timeout: '300ms' });
    await app.get(Db).moduleRef.create(Export);
    await app.close('SIGTERM');
    expect(shutdown.report.work).toEqual([{ name: 'Export.run', cause: 'work-cut', count: 1 }]);
  });

  const PAGES = [...Array(40).keys()];
  test.each([
    ['concatMap', (save) => range(0, 40).pipe(concatMap(save)).subscribe()],
    ['then()', (save) => PAGES.reduce((last, n) => last.then(() => save(n)), Promise.resolve())],
    ['a stream', (save) => Readable.from(PAGES).forEach(save)],
  ])('may be one of a chain from %s, all of which ends before Flush', async (_, run) => {
    const { app, shutdown } = await withMail();
    const begun = deferred();
    void run((n) => app.get(Mail).send(() => (begun.resolve(), write(n))));
    await begun.promise;
    await app.close('SIGTERM');
    expect([shutdown.report.clean, rows]).toEqual([true, [...PAGES, 'flushed', 'db closed']]);
  });

  test.each([
    [undefined, 'ran-beside-hook'],
    [new DOMException('stopped', 'AbortError'), 'ran-beside-hook'],
    [new Error('closed'), 'work-cut'],
  ])("that its provider's hook ends with %s is named as %s", async (error, cause) => {
    const { promise, resolve, reject } = deferred();
    class Batch {
      async add() {
        await promise;
      }
      onModuleDestroy = () => (error ? reject(error) : resolve());
    }
    const { app, shutdown } = await start({ providers: [Batch] }, { timeout: '300ms' });
    app.get(Batch).add().catch(Boolean);
    await app.close('SIGTERM');
    expect(shutdown.report).toMatchObject({
      failed: cause === 'work-cut',
      work: [{ name: 'Batch.add', cause }],
    });
  });

  test('stays cut if the close has dropped all that could have ended it', async () => {
    class Pool {
      callbacks = [];
      onModuleDestroy = () => void this.callbacks.splice(0);
    }
    class Export {
      @Inject(Pool) pool;
      async run() {
        await new Promise((resolve) => this.pool.callbacks.push(resolve));
      }
    }
    const { app, shutdown, close } = await start({ providers: [Pool, Export] });
    setFlagsFromString('--expose-gc');
    const gc = runInNewContext('gc');
    const collect = () => setImmediate().then(() => gc());
    shutdown.register(collect, { name: 'collect', phase: Phase.Final });
    void app.get(Export).run();
    expect(await close()).toMatchObject({ work: [{ cause: 'work-cut' }], stillRunning: [] });
  });

  test('is the last call of a loop, and ends before a CallGate that it uses closes', async () => {
    class Poller {
      @Inject(CallGate) gate;
      stopped = deferred();
      onModuleInit = () => void this.poll();
      onModuleDestroy = () => this.stopped.resolve();
      async poll() {
        await this.stopped.promise;
        await write('last round');
        await this.gate.run(() => rows.push('sent'));
      }
    }
    const { app, shutdown } = await start({ providers: [Poller, CallGate] });
    await app.close('SIGTERM');
    expect([shutdown.report.clean, rows]).toEqual([true, ['last round', 'sent']]);
  });

  test.each([2, 7, 30])(
    'may submit a task, which starts another call, for %i hops',
    async (hops) => {
      const imports = [ExecutorModule.register({ name: 'a' })];
      const { app, shutdown } = await withMail({ imports }, { timeout: '1h' });
      const hop = (n) =>
        void app.get(Mail).send(async () => {
          await write(n);
          if (n + 1 < hops)
            app.get(getExecutorToken('a')).execute(() => setTimeout(30).then(() => hop(n + 1)));
        });
      hop(0);
      await app.close('SIGTERM');
      expect(shutdown.report.clean).toBe(true);
      expect(rows).toEqual([...Array(hops).keys(), 'flushed', 'db closed']);
    },
  );

  test.each([[false], [{ ignore: ['Mail.send'] }]])(
    'is not awaited with runningCalls: %j',
    async (runningCalls) => {
      const imports = [
        ShutdownModule.forRootAsync({ useFactory: () => setTimeout(1, { runningCalls }) }),
      ];
      const { app, close, logged } = await withMail({ imports });
      void app.get(Mail).send(hang);
      expect((await close()).clean).toBe(true);
      expect(logged.warn).toEqual([]);
    },
  );

  test('of another application, or of an instance that Nest has not built, is not awaited', async () => {
    const [first, second] = [await withMail(), await withMail()];
    const gate = deferred();
    for (const mail of [second.app.get(Mail), new Mail()]) void mail.send(() => gate.promise);
    expect((await first.close()).clean).toBe(true);
    gate.resolve();
  });

  // With this timeout, a close() that awaited calls as a deploy does would outlast the test.
  test('holds a bare close() only briefly if it hangs, and is named', async () => {
    const { app, close, logged } = await withMail({}, { timeout: '1h' });
    for (const work of [hang, hang, undefined]) void app.get(Mail).send(work);
    expect(await close()).toMatchObject({ failed: true, stillRunning: ['Mail.send', 'Mail.send'] });
    expect(logged.error).toEqual([expect.stringMatching(/^Mail\.send \(×2\): cut, as it/)]);
    expect(logged.warn).toEqual([expect.stringMatching(/steps; cut: Mail\.send \(×2\)$/)]);
  });

  test.each([
    ['at once', (app) => app.close()],
    ['later', (app) => write('first').then(() => app.close())],
  ])('that awaits close() %s waits for itself only briefly, and is named', async (_, close) => {
    const { app, shutdown } = await withMail({}, { timeout: '1h' });
    await app.get(Mail).send(() => close(app));
    expect(rows.at(-1)).toBe('db closed');
    expect(shutdown.report.work).toEqual([
      { name: 'Mail.send', cause: 'unstopped-loop', count: 1 },
    ]);
  });

  test('is named before the calls that it has made', async () => {
    class Orders {
      @Inject(Mail) mail;
      async place() {
        await this.mail.send(hang);
      }
    }
    const { app, close } = await withMail({ providers: [Orders] }, { timeout: '300ms' });
    void app.get(Orders).place();
    expect((await close()).stillRunning).toEqual(['Orders.place', 'Mail.send']);
  });

  test('is not awaited a second time when the hook that made it has had its time', async () => {
    const { app, shutdown } = await withMail({}, { timeout: '10m' });
    const call = () => app.get(Mail).send(hang);
    shutdown.register(call, { name: 'hook', phase: Phase.Flush, timeout: '10ms' });
    await app.close('SIGTERM');
    expect(stepNamed(shutdown.report, 'hook').status).toBe('timed-out');
    expect(shutdown.report.work).toEqual([{ name: 'Mail.send', cause: 'work-cut', count: 1 }]);
  });

  test('of a worker that runs until Final does not hold Drain', async () => {
    @Injectable()
    class Shipper {
      @Inject(Mail) mail;
      @BackgroundWorker({ phase: Phase.Final }) async run({ signal }) {
        await setImmediate();
        await this.mail.send(() => new Promise((resolve) => (signal.onabort = resolve)));
      }
    }
    const { app, shutdown } = await withMail({ providers: [Shipper] }, { timeout: '1s' });
    await write('started');
    await app.close('SIGTERM');
    expect(shutdown.report.clean).toBe(true);
  });
});

test.each([['First'], ['Second']])(
  'an inherited method that is ignored for %s is still counted for its sibling',
  async (name) => {
    class Sender {
      @Inject(Db) db;
      async send(work) {
        await work();
      }
    }
    const classes = {
      First: class First extends Sender {},
      Second: class Second extends Sender {},
    };
    const { app, close } = await start(
      { providers: [Db, ...Object.values(classes)] },
      { runningCalls: { ignore: [`${name}.send`] } },
    );
    for (const type of Object.values(classes))
      void app.get(type).send(type.name === name ? hang : () => write('done'));
    expect([(await close()).clean, rows]).toEqual([true, ['done', 'db closed']]);
  },
);

test('a name in runningCalls.ignore that no provider has gets a warning', async () => {
  const { logged } = await withMail(
    {},
    { runningCalls: { ignore: ['Mail.sned', 'Mail.arrow', 'GET example.com'] } },
  );
  expect(logged.warn).toEqual([expect.stringContaining("names 'Mail.sned', but no provider")]);
});

describe('a consumer that we do not know', () => {
  /** Keeps two calls of `Mail.send` running until its own hook. */
  class Consumer {
    isOn = true;
    consume(mail) {
      const next = () => void (this.isOn && mail.send(() => write('handled')).then(next));
      next();
      void write('started')
        .then(() => setImmediate())
        .then(next);
    }
    async onModuleDestroy() {
      await write('stopping');
      this.isOn = false;
    }
  }

  test.each([
    ['injects the provider', [Mail], [], ['flushed', 'handled']],
    ['does not, but is in stopFirst', [], ['consumer'], ['handled', 'flushed']],
  ])(
    'and which %s has all its calls end before the database closes',
    async (_, inject, stopFirst, order) => {
      @Module({ providers: [Db, Mail], exports: [Mail] })
      class MailModule {}
      const consumer = new Consumer();
      const providers = [{ provide: 'consumer', inject, useFactory: () => consumer }];
      const imports = [
        {
          module: class {},
          global: true,
          imports: inject.length > 0 ? [MailModule] : [],
          providers,
        },
        MailModule,
      ];
      const { app, shutdown } = await start({ imports }, { timeout: '10s', stopFirst });
      consumer.consume(app.get(Mail));
      await app.close('SIGTERM');
      await write('later');
      expect(rows.slice(-2)).toEqual(['db closed', 'later']);
      expect(rows.lastIndexOf(order[0])).toBeLessThan(rows.lastIndexOf(order[1]));
      // Calls that go on after the Flush hook of `Mail` are in doubt.
      expect(shutdown.report).toMatchObject({ failed: false, clean: stopFirst.length > 0 });
    },
  );
});

test.each([
  ['emits an event', (service) => service.events.emit('closing')],
  ['calls track()', (service) => service.shutdown.track('last', write('done'))],
  ['starts a call', (service) => service.mail.send()],
])('if a Close hook %s, that work ends before its dependencies close', async (_, startWork) => {
  @Injectable()
  class Service {
    @Inject(Mail) mail;
    @Inject(EventEmitter2) events;
    @Inject(ShutdownService) shutdown;
    async onModuleDestroy() {
      await setImmediate();
      void startWork(this);
    }
  }
  const { app, close } = await withMail({
    imports: [EventEmitterModule.forRoot()],
    providers: [Service],
  });
  app.get(EventEmitter2).on('closing', () => write('done'), { async: true });
  expect((await close()).clean).toBe(true);
  expect(rows).toEqual(['flushed', 'done', 'db closed']);
});

test('a call that a Close hook starts, and that hangs, is cut, and the hook is not blamed', async () => {
  const { app, shutdown } = await withMail({}, { timeout: '1s' });
  shutdown.register(() => void app.get(Mail).send(hang), { name: 'hook', priority: 1 });
  await app.close('SIGTERM');
  expect(stepNamed(shutdown.report, 'hook').status).toBe('ok');
  expect(shutdown.report.work).toEqual([{ name: 'Mail.send', cause: 'work-cut', count: 1 }]);
});

test('the calls that a hook leaves running in its own provider are not late', async () => {
  class Buffer {
    @Inject(Db) db;
    onModuleDestroy = () => void this.flush();
    async flush() {
      await write('first');
      await this.save();
    }
    async save() {
      await write('second');
    }
  }
  const { close } = await start({ providers: [Db, Buffer] });
  expect([(await close()).clean, rows]).toEqual([true, ['first', 'second', 'db closed']]);
});

test('in a testing module a loop is named, and is not waited for until Close', async () => {
  @Injectable()
  class Poller {
    constructor() {
      void this.poll();
    }
    async poll() {
      await hang();
    }
  }
  const { shutdown, close } = await start({ providers: [Poller] });
  const closing = close();
  await Promise.race([phaseBegins(shutdown, Phase.Close), closing.then(() => Promise.reject())]);
  const report = await closing;
  expect(report).toMatchObject({ clean: false, stillRunning: ['Poller.poll'] });
});

describe('a forced garbage collection', () => {
  class Stuck {
    async call() {
      await new Promise(() => {});
    }
    @SetMetadata('role', 'admin') declared(): Promise<void> {
      return new Promise(() => {});
    }
  }

  /** Notes the time of each, from now on. */
  function collections() {
    setFlagsFromString('--expose-gc');
    const [gc, times, since] = [runInNewContext('gc'), [], performance.now()];
    globalThis.gc = () => (times.push(performance.now() - since), gc());
    afterTest(() => (globalThis.gc = undefined));
    return times;
  }

  test('comes once, after a fifth of timeout, and what it drops is named', async () => {
    const imports = [EventEmitterModule.forRoot()];
    const { app, shutdown } = await withMail({ imports, providers: [Stuck] }, { timeout: '15s' });
    // Until the collection they are held, so that no ordinary one takes them first.
    const held = [app.get(Stuck).declared(), new Promise(() => {})];
    app
      .get(EventEmitter2)
      .on('paid', () => held[1])
      .emit('paid');
    const times = collections();
    const { gc } = globalThis;
    globalThis.gc = () => (held.splice(0), gc());
    void app.get(Stuck).call();
    await app.close('SIGTERM');
    expect(times).toHaveLength(1);
    expect(times[0]).toBeGreaterThanOrEqual(3000);
    expect(shutdown.report.failed).toBe(false);
    expect(shutdown.report.work.map(({ name, cause }) => `${name} ${cause}`).sort()).toEqual([
      'Stuck.call never-settles',
      'Stuck.declared never-settles',
      'event paid never-settles',
    ]);
  });

  test('does not come again while a call goes on', async () => {
    const { app } = await withMail({}, { timeout: '4s' });
    const times = collections();
    void app.get(Mail).send(hang);
    await app.close('SIGTERM');
    // With a large heap there is none.
    expect(times.length).toBeLessThanOrEqual(1);
  });
});
