// What the integrations do to applications that only resemble what they know.
import { describe, expect, jest, test } from '@jest/globals';
import { ModulesContainer } from '@nestjs/core';
import { ClientTCP } from '@nestjs/microservices';
import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { TerminusModule } from '@nestjs/terminus';
import { ShutdownModule } from '../../src/index.js';
import { start } from '../support/app-rig.js';
import { compare, compareIn, outcomeOf } from '../support/compare.js';

describe('a provider with the methods of a RabbitMQ connection', () => {
  const lookalike = (read) => ({
    createSubscriber() {},
    setupSubscriberChannel() {},
    get consumerTags() {
      return read();
    },
  });
  const starting = (useValue) => async (compile) => {
    const app = await compile({ providers: [{ provide: 'broker', useValue }] });
    await (await app.init()).close();
    return 'started';
  };

  test.each([
    ['has no more than those', () => undefined],
    ['throws', () => JSON.parse('{')],
  ])('starts if it %s', async (_, read) => {
    expect(await compare(starting(lookalike(read)))).toBe('started');
  });

  test('hides no client that is in the next field', async () => {
    const useValue = { broker: lookalike(() => undefined), remote: new ClientTCP({}) };
    const { shutdown } = await start({ providers: [{ provide: 'holder', useValue }] });
    expect(String(shutdown.plan())).toContain('client holder.remote');
  });

  test('is not looked at with that integration off', async () => {
    const read = jest.fn();
    const module = ShutdownModule.forRoot({ integrations: { golevelupRabbitmq: false } });
    await compare(starting(lookalike(read)), module);
    expect(read).not.toHaveBeenCalled();
  });
});

describe('a patch of an integration that fails', () => {
  const registry = (addCronJob) => ({
    addCronJob,
    addInterval() {},
    addTimeout() {},
    getCronJobs() {},
    doesExist() {},
  });
  const explorer = (wrap) => ({ lookupSchedulers() {}, wrapFunctionInTryCatchBlocks: wrap });

  test.each([
    ['after the method', registry, 'addCronJob'],
    ['before the method', explorer, 'wrapFunctionInTryCatchBlocks'],
  ])('%s leaves its one call and its result, and warns', async (_, create, method) => {
    const metadata = () => {
      const calls = [];
      const useValue = Object.assign(
        create((...args) => calls.push(args)),
        { calls },
      );
      return { providers: [{ provide: 'mock', useValue }] };
    };
    const call = (app) => [app.get('mock')[method](), app.get('mock').calls.length];
    expect(await compareIn(metadata, call)).toEqual([1, 1]);
    const { app, logged } = await start(metadata());
    call(app);
    expect(logged.warn).toEqual([expect.stringContaining('could not attach to @nestjs/schedule')]);
  });

  test("is not mistaken for the package's own error", async () => {
    const metadata = () => ({ imports: [ScheduleModule.forRoot()] });
    const addTwice = (app) =>
      outcomeOf(() => [1, 2].forEach(() => app.get(SchedulerRegistry).addTimeout('a', {})));
    expect((await compareIn(metadata, addTwice)).error).toContain('already exists');
    const { app, logged } = await start(metadata());
    await addTwice(app);
    expect(logged.warn).toEqual([]);
  });
});

describe('an integration attaches whole, or warns and leaves the package as it is', () => {
  const consumer = () => {
    class Consumer {
      queueUrl = 'https://sqs.example/1/orders';
      stopped = false;
      polls = 0;
      get sqsSendOptions() {
        return {};
      }
      poll() {
        this.polls++;
      }
      receiveMessage() {}
      handleSqsResponse() {}
      emitError() {}
    }
    return Object.assign(new Consumer(), { isPolling: false });
  };

  async function observe(useValue) {
    const { shutdown, logged, close } = await start({ providers: [{ provide: 'sqs', useValue }] });
    const isPlanned = String(shutdown.plan()).includes('sqs orders');
    await close();
    useValue.poll();
    return { isPlanned, polls: useValue.polls, warnings: logged.warn };
  }

  test('with all that it relies on', async () => {
    expect(await observe(consumer())).toEqual({ isPlanned: true, polls: 0, warnings: [] });
  });

  test.each([
    ['a method is missing', 'emitError', { value: undefined }, /it has no emitError\(\)/],
    ['a field is missing', 'stopped', { value: undefined }, /it has no stopped\)/],
    ['its last patch fails', 'emitError', { value() {} }, /Cannot redefine/],
  ])('if %s', async (_, key, descriptor, why) => {
    expect(await observe(Object.defineProperty(consumer(), key, descriptor))).toEqual({
      isPlanned: false,
      polls: 1,
      warnings: [expect.stringMatching(why)],
    });
  });
});

test('the keys of a large record are listed only once', async () => {
  const table = {};
  for (let key = 0; key < 500_000; key++) table[`key ${key}`] = key;
  const keys = jest.spyOn(Object, 'keys');
  const { close } = await start({ providers: [{ provide: 'cache', useValue: { table } }] });
  await close();
  const count = keys.mock.calls.filter(([object]) => object === table).length;
  keys.mockRestore();
  expect(count).toBe(1);
});

test.each([
  ['its hook is called directly', (_, holder) => holder.beforeApplicationShutdown('SIGTERM')],
  ['an application that does not listen is closed', (app) => app.close('SIGTERM')],
])('terminus gets the signal and waits if %s', async (_, act) => {
  const lines = await compare(async (compile) => {
    const logged = [];
    class Logger {
      log = (line) => logged.push(line);
    }
    const imports = [TerminusModule.forRoot({ gracefulShutdownTimeoutMs: 20, logger: Logger })];
    const app = await (await compile({ imports })).createNestApplication().init();
    const holder = [...app.get(ModulesContainer).values()]
      .flatMap(({ providers }) => [...providers.values()].map(({ instance }) => instance))
      .find(
        (instance) =>
          instance?.beforeApplicationShutdown &&
          (instance.options ?? instance.gracefulShutdownTimeoutMs),
      );
    await act(app, holder);
    const seen = [...logged];
    await app.close();
    return seen;
  });
  expect(lines).toEqual([
    'Received termination signal SIGTERM',
    'Awaiting 20ms before shutdown',
    'Timeout reached, shutting down now',
  ]);
});
