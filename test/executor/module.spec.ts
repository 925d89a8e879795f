import { expect, test } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import {
  ExecutorModule,
  getExecutorToken,
  InjectExecutor,
  ShutdownModule,
  TaskExecutor,
} from '../../src/index.js';
import { compile, start } from '../support/app-rig.js';
import { deferred, turns, untilAborted } from '../support/deferred.js';

test('register() takes several executors, each with its own options, and any module can inject them', async () => {
  @Injectable()
  class Orders {
    constructor(
      @InjectExecutor('mail') readonly mail,
      @InjectExecutor('sms') readonly sms,
    ) {}
  }
  const imports = [
    ExecutorModule.register({ name: 'mail', concurrency: 1 }, { name: 'sms', concurrency: 2 }),
    { module: class Shop {}, providers: [Orders] },
  ];
  const { app, close } = await start({ imports });
  const { mail, sms } = app.get(Orders);
  let done = 0;
  for (const executor of [mail, mail, mail, sms, sms, sms])
    executor.execute(() => turns().then(() => done++));
  expect([mail.activeCount, sms.activeCount]).toEqual([1, 2]);
  expect([(await close()).clean, done]).toEqual([true, 6]);
});

test('registerAsync() takes several too, each with its own imports', async () => {
  const optionsOf = (name, concurrency) => {
    const providers = [{ provide: 'size', useValue: concurrency }];
    const imports = [{ module: class Config {}, providers, exports: ['size'] }];
    return { name, imports, inject: ['size'], useFactory: (size) => ({ concurrency: size }) };
  };
  const { app } = await start({
    imports: [ExecutorModule.registerAsync(optionsOf('mail', 1), optionsOf('sms', 2))],
  });
  const sizeOf = (name) => app.get(getExecutorToken(name)).settings.concurrency;
  expect([sizeOf('mail'), sizeOf('sms')]).toEqual([1, 2]);
});

test('a name that is given twice in one call is refused', async () => {
  const imports = [ExecutorModule.register({ name: 'mail' }, { name: 'mail', concurrency: 2 })];
  await expect(compile({ imports })).rejects.toThrow("name must be unique, but got 'mail' twice");
});

class ByParameter {
  constructor(@Inject(TaskExecutor) readonly executor) {}
}
class ByProperty {
  @Inject(TaskExecutor) executor;
}
const byFactory = { provide: 'factory', inject: [TaskExecutor], useFactory: () => ({}) };

test.each([ByParameter, ByProperty, byFactory])(
  'a TaskExecutor with no name in %p is told what to write',
  async (provider) => {
    const imports = [ExecutorModule.register({ name: 'mail' })];
    await expect(compile({ imports, providers: [provider] })).rejects.toThrow(
      /^Write @InjectExecutor\('<name>'\) .*Nest can't resolve dependencies of the (By|factory)/,
    );
  },
);

test("any other missing provider keeps Nest's own error, and a TaskExecutor may be a provider", async () => {
  await expect(compile({ providers: [{ ...byFactory, inject: ['absent'] }] })).rejects.toThrow(
    /^Nest can't resolve/,
  );
  const executor = { provide: TaskExecutor, useValue: new TaskExecutor() };
  const { app } = await compile({ providers: [ByParameter, executor] });
  expect(app.get(ByParameter).executor).toBe(executor.useValue);
});

test.each([{}, undefined, { timeout: '5s' }, { name: 'mail', useFactory: {} }])(
  '%j is refused as asynchronous options',
  (options) => {
    const fix = 'must be { useFactory: () => options }, or have useClass or useExisting, but got';
    expect(() => ShutdownModule.forRootAsync(options)).toThrow(
      `ShutdownModule.forRootAsync() ${fix}`,
    );
    expect(() => ExecutorModule.registerAsync(options)).toThrow(
      `ExecutorModule.registerAsync() ${fix}`,
    );
  },
);

const stepEnds = (shutdown, name) =>
  new Promise((resolve) =>
    shutdown.events$.subscribe(
      (event) => event.type === 'step-end' && event.name === name && resolve(),
    ),
  );

test('a shutdown waits for onTaskFailed before anything closes, and does not call it for an abandoned task', async () => {
  const events = [];
  const saving = deferred();
  const onTaskFailed = (_error, name) =>
    saving.promise.then(turns).then(() => events.push(`saved ${name}`));
  const imports = [
    ExecutorModule.register(
      { name: 'mail', onTaskFailed },
      { name: 'slow', drainTimeout: 0, onTaskFailed },
    ),
  ];
  const providers = [
    { provide: 'database', useValue: { onModuleDestroy: () => events.push('closed') } },
  ];
  const { app, shutdown, close } = await start({ imports, providers });
  app.get(getExecutorToken('mail')).execute(() => JSON.parse('{'), { name: 'welcome' });
  app.get(getExecutorToken('slow')).execute((signal) => untilAborted(signal), { name: 'export' });
  void stepEnds(shutdown, 'executor slow').then(saving.resolve);
  await close();
  expect(events).toEqual(['saved welcome', 'closed']);
});
