// What the report says of tasks that do not end well.
import { expect, test } from '@jest/globals';
import {
  ExecutorModule,
  getExecutorToken,
  ShuttingDownError,
  TaskExecutor,
} from '../../src/index.js';
import { start } from '../support/app-rig.js';
import { forever, turns } from '../support/deferred.js';

const TOKEN = getExecutorToken('mail');
const fail = () => turns().then(() => Promise.reject(new Error('no')));

async function withExecutor(options = {}, providers = []) {
  const imports = [ExecutorModule.register({ name: 'mail', concurrency: 2, ...options })];
  const rig = await start({ imports, providers }, { timeout: '1s' });
  return { ...rig, executor: rig.app.get(TOKEN) };
}

test.each([0, 20])(
  'of 50 abandoned tasks, all are counted, and %i as handed back',
  async (saved) => {
    const { executor, close, logged } = await withExecutor({ drainTimeout: 0 });
    for (let index = 0; index < 50; index++) {
      executor.execute(forever, { name: 'send', ...(index < saved && { onAbandoned() {} }) });
    }
    const report = await close();
    expect(report.work).toEqual([{ name: 'send', cause: 'work-cut', count: 50 - saved }]);
    expect(report.handedBack).toEqual(saved > 0 ? [{ name: 'send', count: saved }] : []);
    expect(logged.warn.at(-1)).toContain(`cut: send (×${50 - saved})`);
  },
);

test('tasks that fail by themselves are counted, and leave the shutdown clean', async () => {
  const { executor, close, logged } = await withExecutor();
  await executor.submit(fail).catch(() => {});
  executor.execute(fail);
  executor.execute(turns);
  executor.submit(fail).catch(() => {});
  expect(await close()).toMatchObject({ clean: true, failedTasks: 2 });
  expect(logged.warn).toEqual([]);
});

test.each([true, false])(
  'a task that fails after a close is cut (its hook awaits it: %s)',
  async (awaits) => {
    const tasks = new TaskExecutor();
    const onModuleDestroy = () => (tasks.execute(fail, { name: 'last' }), awaits && tasks.onIdle());
    const { close, logged } = await withExecutor({}, [
      { provide: 'holder', useValue: { tasks, onModuleDestroy } },
    ]);
    expect(await close()).toMatchObject({
      failed: true,
      work: [{ name: 'last', cause: 'work-cut', count: 1 }],
    });
    expect(logged.warn.at(-1)).toMatch(/cut: last; failed: 1 task$/);
  },
);

test('an executor refuses tasks once the hooks of the providers that inject it have ended', async () => {
  const seen = [];
  const user = {
    provide: 'user',
    inject: [TOKEN],
    useFactory: (executor) => ({
      onModuleDestroy: () => executor.submit(() => seen.push('accepted')),
    }),
  };
  const { executor, shutdown, close } = await withExecutor({}, [user]);
  shutdown.register(() => executor.awaitTermination('500ms').then((has) => seen.push(has)), {
    name: 'later',
    phase: 'final',
  });
  expect([(await close()).clean, seen]).toEqual([true, ['accepted', true]]);
  expect(() => executor.execute(forever)).toThrow(ShuttingDownError);
});

test("an executor refuses tasks when the shutdown has ended, even if a user's hook was the last step", async () => {
  const user = {
    provide: 'user',
    inject: [TOKEN],
    useFactory: () => ({ onApplicationShutdown() {} }),
  };
  const { app, executor, close } = await withExecutor({}, [user]);
  await close();
  expect(executor.isShutdown).toBe(true);
  await app
    .createNestApplication()
    .init()
    .then((again) =>
      turns(30).then(() => {
        expect(executor.isShutdown).toBe(false);
        return again.close();
      }),
    );
});
