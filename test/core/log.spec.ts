// What Nest's own logger prints for a healthy shutdown, and for the mistakes of a first hour.
import { describe, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { PreDestroy } from '../../src/index.js';
import { start } from '../support/app-rig.js';
import { deferred, forever } from '../support/deferred.js';
import { launch, NEST } from '../support/launch.js';
import { collectingLogger } from '../support/nest-log.js';

const linesOf = (app, pattern) => app.output.split('\n').filter((line) => pattern.test(line));

async function terminated(config, env = {}) {
  const app = launch('first-hour', config, { env });
  await app.ready();
  app.kill();
  await app.expectExit(0);
  return app;
}

describe('a healthy shutdown', () => {
  test.each([{}, { logger: {} }, { levels: ['log'] }])(
    'with 3,000 hooks and %j has five lines',
    async (config) => {
      const lines = linesOf(await terminated({ factories: 3000, ...config }), /\[Shutdown\]/);
      expect(lines.filter((line) => !line.includes('Waiting for'))).toEqual([
        expect.stringMatching(/LOG .* Shutting down/),
        expect.stringMatching(/LOG .* intake: http \d+ ms/),
        expect.stringMatching(/LOG .* drain: executor TaskExecutor \d+ ms, /),
        expect.stringMatching(/LOG .* close: (?:[^,]+ m?s, ){9}[^,]+ and 299\d more/),
        expect.stringMatching(/LOG .* all clean/),
      ]);
    },
  );

  test.each([
    { levels: ['verbose'] },
    ...(NEST > 10 ? [{ logger: { logLevels: ['verbose', 'log'] } }] : []),
  ])('with %j has every step', async (config) => {
    const app = await terminated({ factories: 30, ...config });
    const named = linesOf(app, /VERBOSE/).map((line) => /\] ([^\]]+) \(\w+\) began/.exec(line)[1]);
    expect(named).toEqual(app.report.steps.map(({ name }) => name));
  });

  test.each([
    [{}, 'shutting_down', 0],
    [{ isDecorated: true }, 'shutting_down', 0],
    // Terminus 10 takes no notice of another indicator that is down and does not throw.
    ...(NEST > 10 ? [[{ isDatabaseDown: true }, 'error', 1]] : []),
  ])('with %j answers a probe with %s, and logs %i errors', async (config, status, errors) => {
    const options = { timeout: '10m', readinessDelay: '5m' };
    const app = launch('first-hour', { options, ...config });
    const origin = `http://127.0.0.1:${await app.ready()}`;
    await app.terminateUntil('announce');
    expect((await fetch(`${origin}/live`)).status).toBe(200);
    const ready = await fetch(`${origin}/ready`);
    expect([ready.status, (await ready.json()).status]).toEqual([503, status]);
    app.kill('SIGKILL');
    await app.exit;
    expect(linesOf(app, /ERROR|WARN/)).toHaveLength(errors);
  });
});

describe("a progress line's countdown is that of what it names", () => {
  const secondsIn = (line) => Number(/; ([\d.]+) s left/.exec(line)[1]);
  // The first line comes after 3 s, or later on a busy machine.
  const expectAlmost = (line, seconds) =>
    expect(Math.ceil(secondsIn(line) / 30) * 30).toBe(seconds);
  const TIMEOUT = { timeout: '600s', reserve: '90s' };

  test('the readiness delay', async () => {
    const app = launch('first-hour', { options: { ...TIMEOUT, readinessDelay: '60s' } });
    await app.ready();
    app.kill();
    expectAlmost(await app.waitForOutput(/Waiting for readiness delay;.*left/), 60);
  });

  test('hooks with different limits', async () => {
    const { shutdown, close, logged } = await start({}, TIMEOUT);
    const end = deferred();
    shutdown.register(() => end.promise, { name: 'brief', timeout: '60s' });
    shutdown.register(() => end.promise, { name: 'patient' });
    logged.log.push = (line) => {
      if (line.startsWith('Waiting for patient')) end.resolve();
      return Array.prototype.push.call(logged.log, line);
    };
    await close();
    expectAlmost(
      logged.log.find((line) => line.startsWith('Waiting for brief;')),
      60,
    );
    expectAlmost(
      logged.log.find((line) => line.startsWith('Waiting for patient;')),
      570,
    );
  });

  test('running calls, which hold Drain', async () => {
    const app = launch('readiness', { options: TIMEOUT, startsCall: true, levels: ['log'] });
    await app.waitFor(/^pid/);
    app.kill();
    expectAlmost(await app.waitForOutput(/Waiting for running calls .* left/), 510);
  });
});

describe('a fault is told once', () => {
  test.each([
    [{ options: { timeout: 30 } }, {}, "Write '30s' or '30ms'"],
    [{ options: { readinessDelay: 5 }, isAsync: true }, {}, "Write '5s' or '5ms'"],
    [{}, { PREDESTROY_TIMEOUT: '300' }, "Write '300s' or '300ms'"],
    [{ injectsUnknown: true }, {}, "Nest can't resolve dependencies"],
  ])('for %j and %j, by Nest', async (config, env, message) => {
    const app = launch('first-hour', config, { env });
    await app.expectExit(1);
    // Nest 10 prints the message, and then the stack that begins with it.
    expect(app.output.split(message)).toHaveLength(NEST > 10 ? 2 : 3);
    expect(linesOf(app, /\[Shutdown\]/)).toEqual([]);
  });

  test('but a slow clean-up after a failed start-up says why it runs', async () => {
    const app = launch('first-hour', { injectsUnknown: true, hasSlowHook: true });
    await app.waitForOutput(/Shutting down \(crash: Nest can't resolve.*\n.*Waiting for slow/);
    app.open('slow');
    await app.expectExit(1);
  });

  test('with no logger, stderr still names the calls that were cut with a step', async () => {
    const config = { place: 'a field', levels: false, options: { timeout: '500ms' } };
    const app = launch('first-hour', config);
    await app.ready();
    app.kill();
    await app.expectExit(1);
    expect(app.stderr).toMatch(/executor Holder.tasks .* timed out.*\n.*cut: task, Holder.send/);
  });

  const timers = [];
  /** A timer keeps the promise from being collected. */
  const hang = () => new Promise((resolve) => timers.push(setTimeout(resolve, 1e6).unref()));

  @Injectable()
  class Repository {
    async save() {
      await hang();
    }
  }

  function providerWith(options, close) {
    @Injectable()
    class Db {
      constructor(readonly repository: Repository) {}
      @PreDestroy(options) async close() {
        await close(this);
      }
    }
    return { provide: Db, useClass: Db };
  }

  test.each([
    ['the deadline', {}, hang, '.'],
    ['its timeout', { timeout: '5ms' }, hang, '.'],
    ['a call', {}, (db) => db.repository.save(), ', waiting for Repository.save.'],
  ])('for a hook that hangs, with %s', async (_, options, hook, end) => {
    const providers = [Repository, providerWith(options, hook)];
    const { close, logged } = await start({ providers }, { timeout: '300ms' });
    await close();
    expect(logged.error.map((line) => line.replace(/\d+ ms/, 'N'))).toEqual([
      `Db.close (close) timed out after N${end}`,
    ]);
    expect(logged.warn).toEqual([expect.not.stringMatching(/cut: Db.close|\n/)]);
  });

  test('for work that hangs in a call, which the summary names', async () => {
    const { app, shutdown, close, logged } = await start(
      { providers: [Repository] },
      { timeout: '300ms' },
    );
    void shutdown.track('import', app.get(Repository).save());
    await close();
    expect(logged.error).toEqual([expect.stringMatching(/waiting for import\.$/)]);
    expect(logged.warn).toEqual([expect.stringContaining('cut: import, Repository.save')]);
  });

  test('for a hook of stopFirst that hangs', async () => {
    const jobs = { provide: 'jobs', useValue: { onModuleDestroy: forever } };
    const options = { timeout: '300ms', stopFirst: ['jobs'] };
    const { close, logged } = await start({ providers: [jobs] }, options);
    await close();
    expect(logged.error).toEqual([expect.stringMatching(/^jobs.onModuleDestroy \(close\) timed/)]);
  });

  test('and a second fault is told too', async () => {
    const providers = [Repository, providerWith({ timeout: '5ms' }, hang)];
    const { app, close, logged } = await start({ providers }, { timeout: '300ms' });
    void app.get(Repository).save();
    await close();
    expect(logged.error).toEqual([
      expect.stringMatching(/^Db.close \(close\) timed out/),
      expect.stringMatching(/^Repository.save: cut/),
    ]);
  });
});

describe('hooks with no ShutdownModule', () => {
  test('get a warning at start-up', async () => {
    const app = launch('first-hour', { hasNoModule: true, factories: 1 });
    await app.expectExit(0);
    expect(linesOf(app, /WARN|ERROR/)).toEqual([
      expect.stringContaining(
        'Holder.close, pool 0.preDestroy will never be called: add ShutdownModule.forRoot()',
      ),
    ]);
  });

  test('get none in a testing module', async () => {
    @Injectable()
    class Db {
      @PreDestroy() close() {}
    }
    const { logged, logger } = collectingLogger();
    const app = await Test.createTestingModule({ providers: [Db] })
      .setLogger(logger)
      .compile();
    await (await app.init()).close();
    expect(logged.warn).toEqual([]);
  });
});
