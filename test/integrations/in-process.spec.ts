import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { Inject } from '@nestjs/common';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { NEVER, startWith } from 'rxjs';
import { ShutdownModule } from '../../src/index.js';
import { start, stepNamed } from '../support/app-rig.js';
import { launch } from '../support/launch.js';

describe('@nestjs/schedule', () => {
  const TICKS = ['cron', 'interval', 'timeout', 'dynamic'];

  test.each(TICKS)(
    'a running %s tick finishes, and none starts once the requests have ended',
    async (last) => {
      const app = launch('in-process', { package: 'schedule' });
      for (const name of TICKS) await app.waitFor(`began ${name}`);
      await app.terminateUntil('intake');
      const stoppedAt = app.said.length;
      for (const name of TICKS) if (name !== last) app.open(name);
      // Long enough for it to be due again.
      await setTimeout(last === 'cron' ? 1100 : 60);
      app.open(last);
      await app.expectExit(0);
      expect(app.said.slice(0, app.said.indexOf('phase drain'))).toContain(`wrote ${last}`);
      expect(app.said.slice(stoppedAt).filter((line) => line.startsWith('began'))).toEqual([]);
      expect(app.step('schedule').status).toBe('ok');
    },
  );

  test.each(['its own provider', 'one that it injects', 'the registry'])(
    'a hook may wait for the ticks of %s, and no other tick starts meanwhile',
    async (whose) => {
      const rows = [];
      const seen = [];
      class Outbox {
        async send() {
          await setTimeout(1);
          if (rows.length > 0) seen.push(rows.shift());
        }
      }
      class Other {
        tick() {
          if (rows.length > 0) seen.push('other');
        }
      }
      class Closer {}
      const hasRegistry = whose === 'the registry';
      const owner = whose === 'its own provider' ? Outbox : Closer;
      owner.prototype.onModuleDestroy = async () => {
        rows.push(1, 2, 3);
        while (rows.length > 0) await setTimeout(1);
      };
      Inject(hasRegistry ? SchedulerRegistry : Outbox)(Closer, undefined, 0);
      for (const [{ prototype }, method] of [
        [Other, 'tick'],
        ...(hasRegistry ? [] : [[Outbox, 'send']]),
      ]) {
        Interval(5)(prototype, method, Object.getOwnPropertyDescriptor(prototype, method));
      }
      const metadata = { imports: [ScheduleModule.forRoot()], providers: [Outbox, Other, Closer] };
      const { app, close } = await start(metadata, { timeout: '4s' });
      if (hasRegistry) {
        app.get(SchedulerRegistry).addInterval(
          'send',
          setInterval(() => app.get(Outbox).send(), 5),
        );
      }
      const report = await close();
      rows.length = 0;
      expect([seen, report.clean]).toEqual([[1, 2, 3], true]);
    },
  );
});

test.each(['eventEmitter', 'cqrs'])(
  '%s handlers finish, with all that they raise',
  async (name) => {
    const app = launch('in-process', { package: name });
    await app.waitFor('began first');
    await app.terminateUntil('drain');
    for (const handler of ['first', 'second', 'third']) {
      await app.waitFor(`began ${handler}`);
      await app.settle();
      app.open(handler);
    }
    await app.expectExit(0);
    app.expectOrder('wrote first', 'wrote second', 'wrote third', 'phase flush');
    expect(app.report.clean).toBe(true);
    expect(app.said).not.toContain('removed listener ran');
  },
);

test.each([
  ['schedule', 'timeout'],
  ['eventEmitter', 'first'],
])('without the %s integration the database closes under the work', async (name, work) => {
  const app = launch('in-process', {
    package: name,
    options: { runningCalls: false, integrations: { [name]: false } },
  });
  await app.waitFor(`began ${work}`);
  await app.expectLossOf(work);
});

test.each([
  [
    'lacks a method',
    class {
      lookupSchedulers() {}
    },
    'it has no wrapFunctionInTryCatchBlocks',
  ],
  [
    'throws while it is attached to',
    class {
      constructor() {
        Object.freeze(this);
      }
      lookupSchedulers() {}
      wrapFunctionInTryCatchBlocks() {}
    },
    'not extensible',
  ],
])('a package that %s gets a warning, unless its integration is off', async (_, Explorer, why) => {
  const warnings = async (options) => (await start({ providers: [Explorer] }, options)).logged.warn;
  expect(await warnings({})).toEqual([
    expect.stringMatching(new RegExp(`could not attach to @nestjs/schedule .*${why}`)),
  ]);
  expect(await warnings({ integrations: { schedule: false } })).toEqual([]);
});

test('an integration that asynchronous options switch off leaves no step', async () => {
  const useFactory = () => setTimeout(1, { integrations: { eventEmitter: false } });
  const imports = [EventEmitterModule.forRoot(), ShutdownModule.forRootAsync({ useFactory })];
  expect(stepNamed(await (await start({ imports })).close(), 'event-emitter')).toBeUndefined();
});

describe.each(['in-process', 'in-process.min'])('%s', (fixture) => {
  test.each([
    ['schedule', ['cron of a constructor', 'cron']],
    ['eventEmitter', ['on of a constructor', 'onAny of a factory', 'deferred', 'first']],
    ['cqrs', ['first']],
  ])('%s work is drained, also what is added while providers are built', async (name, works) => {
    const app = launch(fixture, { package: name, early: true, opensAllBut: works });
    for (const work of works) await app.waitFor(`began ${work}`);
    await app.terminateUntil(name === 'schedule' ? 'intake' : 'drain');
    for (const work of works.toReversed()) {
      await app.settle();
      expect(app.said).not.toContain('phase flush');
      app.open(work);
      await app.waitFor(`wrote ${work}`);
    }
    await app.expectExit(0);
    expect(app.output).not.toMatch(/> lost|could not attach/);
  });
});

test('a timer whose name is a number is named when it outlasts its time', async () => {
  const app = launch('in-process', {
    package: 'schedule',
    numberedTimer: true,
    opensAllBut: ['numbered'],
    options: { timeout: '600ms' },
  });
  await app.waitFor('began numbered');
  app.kill();
  await app.expectExit(1);
  expect(app.step('schedule').error).toMatch(/waiting for 42$/);
  expect(app.said).toContain('database closed');
});

test("a test's close() waits only briefly for the stream of a ClientProxy", async () => {
  class Client {
    createObserver() {}
    assignPacketId() {}
    send() {
      return NEVER.pipe(startWith('first reply'));
    }
  }
  const { app, close } = await start({ providers: [Client] }, { timeout: '1h' });
  app.get(Client).send('prices').subscribe();
  expect(stepNamed(await close(), 'client Client replies').error.pending).toEqual(['prices']);
});
