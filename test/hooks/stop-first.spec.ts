import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { PreDestroy, ShutdownModule, ShutdownService } from '../../src/index.js';
import { phaseBegins, start } from '../support/app-rig.js';
import { launch } from '../support/launch.js';

test('the hook starts at the trigger, runs once, and ends before what it injects closes', async () => {
  const app = launch('poller', { stopsFirst: true, holdsFirst: true });
  await app.waitFor('wrote 2');
  await app.terminateUntil('intake');
  const stopped = await app.waitFor(/^stopped after/);
  app.open('job');
  await app.expectExit(143);
  app.expectOrder(stopped, 'phase intake', 'wrote 1', 'drained', 'phase drain', 'database closed');
  expect(await app.waitFor(/^plan/)).toMatch(
    /Poller.onModuleDestroy +up to 22.92 s, stops as the shutdown begins/,
  );
  expect(app.report.clean).toBe(true);
  expect(app.output).not.toContain('stopFirst:');
});

test('without the option, a line says what holds the shutdown', async () => {
  const app = launch('poller', { holdsFirst: true });
  await app.waitFor('wrote 2');
  app.kill();
  expect(await app.waitForOutput(/Waiting for .*\n/)).toMatch(
    /^Waiting for running calls \[Jobs\.run.* left\n/,
  );
});

class Consumer {
  stops = 0;
  onModuleDestroy() {
    this.stops++;
  }
}
const SYMBOL = Symbol('orders');

test.each([
  ['a class', [Consumer], Consumer],
  ["a class's name", [Consumer], 'Consumer'],
  ['text', [{ provide: 'orders', useClass: Consumer }], 'orders'],
  ['a symbol', [{ provide: SYMBOL, useFactory: () => new Consumer() }], SYMBOL],
  ['an alias', [Consumer, { provide: 'alias', useExisting: Consumer }], 'alias'],
])('the token may be %s, also when the application starts again', async (_, providers, token) => {
  const { app, shutdown } = await start({ providers }, { stopFirst: [token, token] });
  const consumer = app.get(providers[0].provide ?? Consumer);
  for (const round of [1, 2]) {
    await app.init();
    const inIntake = phaseBegins(shutdown, 'intake').then(() => consumer.stops);
    const closed = app.close();
    expect(consumer.stops).toBe(round - 1);
    await closed;
    expect([await inIntake, consumer.stops]).toEqual([round, round]);
  }
});

test("beforeApplicationShutdown goes first too, after its provider's onModuleDestroy", async () => {
  const calls = [];
  class Both {
    beforeApplicationShutdown(signal) {
      calls.push(`second ${signal}`);
    }
    async onModuleDestroy() {
      await setImmediate();
      calls.push('first');
    }
  }
  class Late {
    beforeApplicationShutdown = () => calls.push('late');
  }
  class Only {
    beforeApplicationShutdown = () => calls.push('only');
  }
  const { app, shutdown } = await start(
    { providers: [Both, Late, Only] },
    { stopFirst: [Both, Only] },
  );
  void phaseBegins(shutdown, 'drain').then(() => calls.push('drain'));
  await app.close('SIGTERM');
  expect(calls).toEqual(['only', 'first', 'second SIGTERM', 'drain', 'late']);
});

test('a hook that is beforeApplicationShutdown is enough to be listed', async () => {
  class Only {
    beforeApplicationShutdown() {}
  }
  const ours = ShutdownModule.forRoot({ stopFirst: [Only], signals: [], handleCrashes: false });
  @Module({ imports: [ours], providers: [Only] })
  class AppModule {}
  const app = await NestFactory.createApplicationContext(AppModule, {
    logger: false,
    abortOnError: false,
  });
  expect(String(app.get(ShutdownService).plan())).toMatch(
    /Only.beforeApplicationShutdown .*stops as the shutdown begins/,
  );
  await app.close();
});

class Plain {}

@Injectable({ scope: Scope.REQUEST })
class PerRequest extends Consumer {}

class Decorated {
  @PreDestroy() onModuleDestroy() {}
}

class Hidden extends Decorated {
  constructor() {
    super();
    return new Proxy(this, { getPrototypeOf: () => Object.prototype });
  }
}

test.each([
  [Hidden, 'To run a decorated hook early, give it a phase'],
  [Consumer, 'stopFirst names Consumer, but the application has no such provider'],
  ['typo', "stopFirst names 'typo', but the application has no such provider"],
  [PerRequest, 'neither request-scoped nor loaded lazily'],
  [Plain, 'stopFirst names Plain, which has no onModuleDestroy()'],
  [Decorated, 'give it a phase'],
  [undefined, "stopFirst[0] must be a provider's token, but got undefined"],
])('%p fails the start-up', async (token, message) => {
  async function create() {
    const ours = ShutdownModule.forRoot({ stopFirst: [token], signals: [], handleCrashes: false });
    @Module({ imports: [ours], providers: [Plain, PerRequest, Decorated, Hidden] })
    class AppModule {}
    await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  }
  await expect(create()).rejects.toThrow(message);
});

test("a test's mock needs no hook", async () => {
  const providers = [{ provide: Consumer, useValue: {} }];
  const { close } = await start({ providers }, { stopFirst: [Consumer] });
  expect((await close()).clean).toBe(true);
});
