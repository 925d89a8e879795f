import { once } from 'node:events';
import { createServer } from 'node:net';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import {
  Controller,
  Get,
  Res,
  Inject,
  Injectable,
  Module,
  Version,
  VersioningType,
} from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { freePort } from '../../scripts/free-port.js';
import {
  BackgroundWorker,
  CallGate,
  ExecutorModule,
  getExecutorToken,
  Phase,
  ShutdownModule,
  ShutdownService,
} from '../../src/index.js';
import { phaseBegins } from '../support/app-rig.js';
import { afterTest } from '../support/cleanup.js';
import { compare, compiler, outcomeOf } from '../support/compare.js';
import { deferred, turns } from '../support/deferred.js';
import { testSinceNest } from '../support/since.js';

const HOOKS = [
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
];

@Controller()
class Routes {
  @Get() home() {
    return 'ok';
  }
}

@Controller()
class Slow {
  @Get() home() {
    return this.work();
  }
}

/** A module whose hooks are noted in `calls`. */
function hooked() {
  const calls = [];
  const useValue = Object.fromEntries(HOOKS.map((hook) => [hook, () => calls.push(hook)]));
  return { calls, controllers: [Routes], providers: [{ provide: 'hooked', useValue }] };
}

const get = async (app, path = '/', headers = {}) => {
  const response = await fetch((await app.getUrl()) + path, {
    headers: { connection: 'close', ...headers },
  });
  return `${response.status} ${await response.text()}`;
};

describe('a testing module that is compiled once', () => {
  const listenAndGet = async (app) => (await app.listen(0, '127.0.0.1'), get(app));
  const ROUNDS = {
    'init() and close()': (module) => async () => void (await (await module.init()).close()),
    'a new Express application': (module) => () => useOnce(module.createNestApplication()),
    'a new Fastify application': (module) => () =>
      useOnce(module.createNestApplication(new FastifyAdapter())),
    'listen() and close()': (module) => useOnce.bind(null, module.createNestApplication()),
  };
  const useOnce = (app) => listenAndGet(app).finally(() => app.close());

  test.each(Object.keys(ROUNDS))('works in every round of %s, and runs the hooks', async (kind) => {
    const calls = await compare(async (compile) => {
      const { calls, ...metadata } = hooked();
      const round = ROUNDS[kind](await compile(metadata));
      for (let count = 0; count < 3; count++) calls.push(await round());
      return calls;
    });
    expect(calls.filter((call) => call === 'onApplicationShutdown')).toHaveLength(3);
  });

  test('works after a round whose start-up has failed', async () => {
    const seen = await compare(async (compile) => {
      const onModuleInit = jest.fn().mockRejectedValueOnce(new Error('down'));
      const module = await compile({
        controllers: [Routes],
        providers: [{ provide: 'db', useValue: { onModuleInit } }],
      });
      return [
        await outcomeOf(() => module.createNestApplication().init()),
        await useOnce(module.createNestApplication()),
      ];
    });
    expect(seen).toEqual([{ error: 'down' }, '200 ok']);
  });

  test('does not answer a second time for the work that an earlier round has cut', async () => {
    const never = deferred();
    afterTest(never.resolve);
    @Injectable()
    class Service {
      constructor(@Inject(ShutdownService) shutdown) {
        this.source = shutdown.addSource({ name: 'queue', timeout: '1ms' });
      }
      async send() {
        await never.promise;
      }
    }
    const module = await compiler(
      true,
      ShutdownModule.forRoot({ timeout: '400ms' }),
    )({ providers: [Service] });
    const round = async (startWork = () => {}) => {
      const app = await module.createNestApplication().init();
      startWork(app.get(Service));
      await app.close();
      return app.get(ShutdownService).report.stillRunning;
    };
    const startWork = (service) => (service.source.begin('job'), void service.send());
    expect([await round(startWork), await round()]).toEqual([['job', 'Service.send'], []]);
  });

  test('drains the requests of a server that listens again', async () => {
    const create = async (withModule) =>
      (await compiler(withModule)({ controllers: [Slow] })).createNestApplication();
    const [alone, app] = [await create(false), await create(true)];
    const connectionOf = async (one) => (await fetch(await one.getUrl())).headers.get('connection');
    async function listenAndAsk(one) {
      await one.listen(0, '127.0.0.1');
      one.get(Slow).work = () => {};
      return connectionOf(one);
    }
    for (let round = 0; round < 2; round++) {
      const [begun, gate] = [deferred(), deferred()];
      // From 12.8 on, Nest's Express adapter keeps no connection alive once it has been closed.
      expect(await listenAndAsk(app)).toBe(await listenAndAsk(alone));
      await alone.close();
      app.get(Slow).work = () => (begun.resolve(), gate.promise);
      const answer = connectionOf(app);
      await begun.promise;
      const closing = app.close();
      await phaseBegins(app.get(ShutdownService), Phase.Intake).then(() => setImmediate());
      gate.resolve();
      expect(await answer).toBe('close');
      await closing;
    }
  });

  test('opens its probe port in every round', async () => {
    const port = await freePort();
    const module = await compiler(true, ShutdownModule.forRoot({ probes: { port } }))();
    const probe = () =>
      fetch(`http://127.0.0.1:${port}/ready`).then(
        ({ status }) => status,
        () => 'refused',
      );
    for (let round = 0; round < 2; round++) {
      await module.init();
      expect(await probe()).toBe(200);
      await module.close();
      expect(await probe()).toBe('refused');
    }
  });

  test('has its executors, gates, workers, sources and registered hooks in every round', async () => {
    const calls = [];
    @Injectable()
    class Service {
      constructor(@Inject(ShutdownService) private readonly shutdown) {
        shutdown.register(() => calls.push('hook of the constructor'), { name: 'a' });
        shutdown.addSource({ name: 'queue', stop: () => calls.push('stop') });
      }
      onModuleInit() {
        this.shutdown.register(() => calls.push('hook of init'), { name: 'b', priority: -1 });
      }
      @BackgroundWorker() async run({ signal }) {
        await once(signal, 'abort');
        calls.push('worker');
      }
    }
    const module = await compiler(true)({
      imports: [ExecutorModule.register({ name: 'mail' })],
      providers: [Service, { provide: 'gate', useValue: new CallGate() }],
    });
    for (let round = 0; round < 3; round++) {
      const app = await module.createNestApplication().init();
      expect(app.get(ShutdownService).state).toBe('ready');
      calls.push(
        await app.get('gate').run(() => app.get(getExecutorToken('mail')).submit(() => 'task')),
      );
      await app.close();
      expect(app.get(getExecutorToken('mail')).isShutdown).toBe(true);
      expect(calls.splice(0)).toEqual([
        'task',
        'stop',
        'worker',
        'hook of the constructor',
        'hook of init',
      ]);
    }
  });
});

test('a second application of one testing module that finds its port taken leaves the first serving', async () => {
  const seen = await compare(async (compile) => {
    const { calls, ...metadata } = hooked();
    const module = await compile(metadata);
    const [first, second] = [module.createNestApplication(), module.createNestApplication()];
    afterTest(() => first.close());
    await first.listen(0, '127.0.0.1');
    const { port } = first.getHttpServer().address();
    const code = await second.listen(port, '127.0.0.1').catch((error) => error.code);
    return [code, await get(first), calls.includes('onModuleDestroy')];
  });
  expect(seen).toEqual(['EADDRINUSE', '200 ok', false]);
});

describe('forceCloseConnections', () => {
  @Controller()
  class Hanging {
    begun = deferred();
    release = deferred();
    @Get() async home() {
      this.begun.resolve();
      return this.release.promise;
    }
  }
  async function withRequest(compile) {
    const module = await compile({ controllers: [Hanging] });
    const app = module.createNestApplication({ forceCloseConnections: true });
    await app.listen(0, '127.0.0.1');
    const response = get(app).catch(() => 'cut');
    await app.get(Hanging).begun.promise;
    afterTest(app.get(Hanging).release.resolve);
    return { app, response };
  }

  test("cuts a pending request at a test's close(), which waits for no handler", async () => {
    const seen = await compare(async (compile) => {
      const { app, response } = await withRequest(compile);
      // A wait for the handler would last 1.9 s.
      const outcome = await Promise.race([app.close().then(() => 'closed'), setTimeout(1500)]);
      return [outcome, await response];
    });
    expect(seen).toEqual(['closed', 'cut']);
  });

  test('gives up no call when it cuts a response whose handler has returned', async () => {
    const mayEnd = deferred();
    @Controller()
    class Open {
      @Get() home(@Res() response) {
        response.write('open');
        void this.mail();
      }
      async mail() {
        await mayEnd.promise;
      }
    }
    const module = await compiler(true)({ controllers: [Open] });
    const app = module.createNestApplication({ forceCloseConnections: true });
    await app.listen(0, '127.0.0.1');
    const response = await fetch(await app.getUrl());
    const shutdown = app.get(ShutdownService);
    void phaseBegins(shutdown, Phase.Drain).then(turns).then(mayEnd.resolve);
    await Promise.all([app.close(), expect(response.text()).rejects.toThrow('terminated')]);
    expect(shutdown.report.clean).toBe(true);
  });

  test('cuts nothing at a deploy', async () => {
    const { app, response } = await withRequest(compiler(true));
    const closing = app.close('SIGTERM');
    await phaseBegins(app.get(ShutdownService), Phase.Intake);
    while (app.getHttpServer().listening) await setImmediate();
    await setImmediate();
    app.get(Hanging).release.resolve('ok');
    expect(await response).toBe('200 ok');
    await closing;
  });
});

describe('hot reload', () => {
  test.each([
    ['Express', () => undefined],
    ['Fastify', () => new FastifyAdapter()],
  ])('on %s the port is free just after close() has been called', async (_, adapter) => {
    const seen = await compare(async (compile) => {
      const port = await freePort();
      const app = (await compile()).createNestApplication(adapter());
      await app.listen(port, '127.0.0.1');
      const closing = app.close();
      for (let turn = 0; turn < 1000; turn++) await undefined;
      const next = createServer().listen(port, '127.0.0.1');
      const outcome = await outcomeOf(() => once(next, 'listening'));
      await Promise.all([closing, next.close()]);
      return outcome;
    });
    expect(seen).toEqual({ value: [] });
  });

  test('the next application gets the ports, also while an Announce hook runs', async () => {
    const [port, probePort] = [await freePort(), await freePort()];
    const create = async () => {
      const compile = compiler(true, ShutdownModule.forRoot({ probes: { port: probePort } }));
      const app = (await compile({ controllers: [Routes] })).createNestApplication();
      afterTest(() => app.close());
      await app.listen(port, '127.0.0.1');
      return app;
    };
    const old = await create();
    let next;
    old
      .get(ShutdownService)
      .register(() => (next = create()), { name: 'slow', phase: Phase.Announce });
    await old.close();
    expect(await get(await next)).toBe('200 ok');
  });
});

// An older Fastify adapter has no `use()` before `init()`.
testSinceNest('11.1').each([
  ['Express', () => undefined],
  ['Fastify', () => new FastifyAdapter()],
])('on %s, middleware and versioned routes behave the same', async (_, adapter) => {
  @Controller()
  class Versioned {
    @Get('v') @Version('2') async two() {
      return 'two';
    }
    @Get('fails') @Version('2') async fails() {
      throw new Error('boom');
    }
  }
  const seen = await compare(async (compile) => {
    const app = (await compile({ controllers: [Versioned] })).createNestApplication(adapter());
    afterTest(() => app.close());
    app.enableVersioning({ type: VersioningType.HEADER, header: 'version' });
    app.use('/async', async (_request, response) => response.end('async'));
    app.use('/passes', (_request, _response, next) => next());
    await app.listen(0, '127.0.0.1');
    return Promise.all(
      ['/v', '/fails', '/async', '/passes'].map((path) => get(app, path, { version: '2' })),
    );
  });
  expect(seen.map((line) => line.slice(0, 3))).toEqual(['200', '500', '200', '404']);
});

test.each([
  ['bare', ShutdownModule],
  ['with options', ShutdownModule.forRoot()],
])('useMocker() works with the module %s', async (_, module) => {
  @Injectable()
  class Service {
    constructor(@Inject('missing') readonly missing) {}
  }
  const seen = await compare(async (compile) => {
    const mocker = jest.fn(() => ({ isMock: true }));
    const app = await compile({ providers: [Service] }, (builder) => builder.useMocker(mocker));
    await (await app.init()).close();
    return mocker.mock.calls;
  }, module);
  expect(seen).toEqual([['missing']]);
});

test.each([
  ['answers every name', (_, key) => (key === 'then' ? undefined : () => String(key))],
  ['answers with itself', (_, key, receiver) => (key === 'then' ? undefined : receiver)],
  [
    'refuses unknown names',
    (_, key) => (['then', 'constructor', ...HOOKS].includes(key) ? undefined : JSON.parse('{')),
  ],
])('a provider whose prototype chain has a Proxy that %s starts and closes', async (_, trap) => {
  const seen = await compare(async (compile) => {
    class Client {}
    Object.setPrototypeOf(Client.prototype, new Proxy({}, { get: trap }));
    return outcomeOf(async () => (await (await compile({ providers: [Client] })).init()).close());
  });
  expect(seen).toEqual({ value: undefined });
});

test('a lazily loaded module cannot be the first to bring ours, and the application still closes', async () => {
  @Module({ imports: [ExecutorModule.register({ name: 'lazy' })] })
  class Lazy {}
  const app = (await compiler(false)()).createNestApplication();
  await app.listen(0, '127.0.0.1');
  await expect(app.get(LazyModuleLoader).load(() => Lazy)).rejects.toThrow(
    'Import ShutdownModule.forRoot() in the root module',
  );
  await app.close();
  expect(app.getHttpServer().listening).toBe(false);

  const rooted = await (await compiler(true)()).init();
  const executor = (await rooted.get(LazyModuleLoader).load(() => Lazy)).get(
    getExecutorToken('lazy'),
    { strict: false },
  );
  await rooted.close();
  expect(executor.isShutdown).toBe(true);
});

test('a testing module compiles in preview mode, and builds nothing', async () => {
  const seen = await compare(async (compile) => {
    const built = [];
    const providers = [{ provide: 'it', useFactory: () => built.push('it') }];
    const inPreview = (builder) => ({ compile: () => builder.compile({ preview: true }) });
    await compile({ providers }, inPreview);
    return built;
  });
  expect(seen).toEqual([]);
});
