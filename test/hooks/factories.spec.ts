import { expect, test } from '@jest/globals';
import { Inject, Injectable, Scope } from '@nestjs/common';
import { ExecutorModule, getExecutorToken, PreDestroy } from '../../src/index.js';
import { StepTimeoutError, withPreDestroy } from '../../src/index.js';
import { start, stepNamed } from '../support/app-rig.js';
import { turns } from '../support/deferred.js';

class Pool {
  readonly events = [];
  end() {
    this.events.push('end');
  }
}
const pool = (options, more = {}) =>
  withPreDestroy(
    { provide: Pool, useFactory: async () => new Pool(), ...more },
    (made) => made.end(),
    options,
  );

@Injectable()
class Orders {
  @Inject(Pool) pool;
  @PreDestroy() async close() {
    await turns();
    this.pool.events.push('orders');
  }
}

test('the hook runs after the executors, and after the hooks of what injects it', async () => {
  const imports = [ExecutorModule.register({ name: 'mail' })];
  const { app, close } = await start({ imports, providers: [pool(), Orders] });
  const { events } = app.get(Pool);
  app.get(getExecutorToken('mail')).execute(() => turns().then(() => events.push('task')));
  const report = await close();
  expect(events).toEqual(['task', 'orders', 'end']);
  expect(stepNamed(report, 'Pool.preDestroy')).toMatchObject({ phase: 'close', status: 'ok' });
});

test('a higher priority closes it sooner, with a warning', async () => {
  const providers = [pool({ name: 'postgres', priority: 10 }), Orders];
  const { app, close, logged } = await start({ providers });
  expect(logged.warn).toEqual([
    expect.stringMatching(/^postgres \(close, priority 10\) runs before Orders.close/),
  ]);
  await close();
  expect(app.get(Pool).events).toEqual(['end', 'orders']);
});

test('it keeps the provider, takes a phase and a timeout, and can be applied twice', async () => {
  const seen = [];
  const plain = { provide: 'client', inject: ['url'], useFactory: (url) => ({ url }) };
  const flushing = withPreDestroy(
    plain,
    (_, { signal }) => new Promise((end) => (signal.onabort = () => end(seen.push(signal.reason)))),
    { phase: 'flush', timeout: '5ms' },
  );
  const closing = withPreDestroy(flushing, (client, { reason }) => seen.push(client, reason));
  const sharing = { ...plain, provide: 'other' };
  const url = { provide: 'url', useValue: 'redis://' };
  await (await start({ providers: [closing, sharing, url] })).close();
  expect(seen).toEqual([expect.any(StepTimeoutError), { url: 'redis://' }, { kind: 'close' }]);
});

test('it runs once for each instance and each start, and not for nothing', async () => {
  const user = (provide) => ({ provide, inject: [Pool], useFactory: (own) => ({ own }) });
  const off = withPreDestroy({ provide: 'off', useFactory: () => null }, () => fail());
  const alias = { provide: 'alias', useExisting: 'shared' };
  const providers = [pool({}, { scope: Scope.TRANSIENT }), user('a'), user('b'), off];
  const { app, close } = await start({
    providers: [...providers, pool({}, { provide: 'shared' }), alias],
  });
  expect((await close()).clean).toBe(true);
  const pools = [app.get('a').own, app.get('b').own, app.get('alias')];
  expect(pools.map(({ events }) => events)).toEqual([['end'], ['end'], ['end']]);
  await app.createNestApplication().init();
  await close();
  expect(app.get('alias').events).toEqual(['end', 'end']);
});

test('it closes what was made before the start-up failed', async () => {
  const made = new Pool();
  const broken = { provide: 'broken', inject: [Pool], useFactory: () => fail() };
  const providers = [pool({}, { useFactory: () => made }), broken];
  await expect(start({ providers })).rejects.toThrow('It was called.');
  expect(made.events).toEqual(['end']);
});

test('a request-scoped factory gets a warning', async () => {
  const { logged } = await start({ providers: [pool({}, { scope: Scope.REQUEST })] });
  expect(logged.warn).toEqual([
    expect.stringMatching(/^Pool.preDestroy will never be called: its factory is request-scoped/),
  ]);
});

test('a factory that returns no object fails the start-up', async () => {
  const providers = [pool({}, { useFactory: () => '/tmp/folder' })];
  await expect(start({ providers })).rejects.toThrow(
    "withPreDestroy() for Pool: what the factory returns must be an object, but got '/tmp/folder'.",
  );
});

test.each([
  [[Pool, fail], /the provider's useFactory must be a function, but got undefined/],
  [[{ provide: 'db', useFactory: fail }, 'end'], /for db: the hook must be a function/],
  [[{ provide: 'db', useFactory: fail }, fail, { timeout: 5 }], /for db: timeout is 5, .*'5s'/],
])('the arguments %j are refused', (args, message) => {
  expect(() => withPreDestroy(...args)).toThrow(message);
});

function fail() {
  throw new Error('It was called.');
}

test.each([Symbol('REDIS'), 'REDIS', class REDIS {}])(
  'the hook of the token %p has its name',
  async (provide) => {
    const providers = [withPreDestroy({ provide, useFactory: () => ({}) }, () => {})];
    const { close } = await start({ providers });
    expect(stepNamed(await close(), 'REDIS.preDestroy').status).toBe('ok');
  },
);
