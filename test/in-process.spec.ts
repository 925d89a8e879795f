import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { Module } from '@nestjs/common';
import { start } from './support/app-rig.js';
import { launch } from './support/launch.js';

describe('@nestjs/schedule', () => {
  const TICKS = ['cron', 'interval', 'timeout', 'dynamic'];

  test.each(TICKS)(
    'a running %s tick finishes, and none starts after the trigger',
    async (last) => {
      const app = launch('in-process', { package: 'schedule' });
      for (const name of TICKS) await app.waitFor(`began ${name}`);
      await app.terminateUntil('intake');
      for (const name of TICKS) if (name !== last) app.open(name);
      // Long enough for it to be due again.
      await setTimeout(last === 'cron' ? 1100 : 60);
      app.open(last);
      await app.expectExit(0);
      expect(app.said.slice(0, app.said.indexOf('phase drain'))).toContain(`wrote ${last}`);
      expect(
        app.said
          .slice(app.said.indexOf('phase announce'))
          .filter((line) => line.startsWith('began')),
      ).toEqual([]);
      expect(app.step('schedule').status).toBe('ok');
    },
  );
});

test.each([
  ['eventEmitter', 'event-emitter'],
  ['cqrs', 'cqrs'],
])('%s handlers finish, with all that they raise', async (name, step) => {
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
  expect(app.step(step).status).toBe('ok');
  expect(app.said).not.toContain('removed listener ran');
});

test.each([
  ['schedule', 'timeout'],
  ['eventEmitter', 'first'],
  ['cqrs', 'first'],
])('without the %s integration the database closes under the work', async (name, work) => {
  const app = launch('in-process', { package: name, options: { integrations: { [name]: false } } });
  await app.waitFor(`began ${work}`);
  await app.expectLossOf(work);
});

test('a package of an unknown shape is named at start-up, unless its integration is off', async () => {
  class ScheduleExplorer {}
  @Module({ providers: [ScheduleExplorer] })
  class ScheduleModule {}
  const warnings = async (options) =>
    (await start({ imports: [ScheduleModule] }, options)).logged.warn;
  expect(await warnings({})).toEqual([
    expect.stringMatching(
      /^@nestjs\/schedule .*does not know \(no wrapFunctionInTryCatchBlocks\(\)\)/,
    ),
  ]);
  expect(await warnings({ integrations: { schedule: false } })).toEqual([]);
});
