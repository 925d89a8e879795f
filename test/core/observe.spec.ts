import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, jest, test } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { filter, map } from 'rxjs';
import {
  ExecutorModule,
  getExecutorToken,
  Phase,
  PreDestroy,
  ShutdownHealthIndicator,
} from '../../src/index.js';
import { assertClean, assertOrder, rehearseShutdown } from '../../src/testing/index.js';
import { compile, start, stepNamed } from '../support/app-rig.js';
import { afterTest, scratchFolder } from '../support/cleanup.js';

@Injectable()
class Db {
  isOpen = true;
  @PreDestroy() close() {
    this.isOpen = false;
  }
}

@Injectable()
class Orders {
  @Inject(Db) db;
  onModuleDestroy() {}
}

const metadata = { imports: [ExecutorModule.register({ name: 'mail' })], providers: [Db, Orders] };

test('the state and the indicator follow the life of the application', async () => {
  const { app, shutdown } = await compile();
  const health = app.get(ShutdownHealthIndicator);
  expect(health.isReady()).toEqual({ shutdown: { status: 'down', state: 'starting' } });
  await app.init();
  expect(health.isReady('app')).toEqual({ app: { status: 'up' } });
  const closing = app.close();
  expect(health.isReady()).toEqual({ shutdown: { status: 'down', state: 'draining' } });
  await closing;
  expect(shutdown.state).toBe('stopped');
});

test('the plan has the steps that then run, and why each waits', async () => {
  const { shutdown, close } = await start(metadata);
  const plan = shutdown.plan();
  expect(String(plan)).toMatch(
    /Db\.close +up to 22.92 s\n +after Orders\.onModuleDestroy \(injects it\)/,
  );
  const planned = plan.phases.flatMap(({ steps }) => steps.map(({ name }) => name));
  expect((await close()).steps.map(({ name }) => name)).toEqual(planned);
});

test.each([
  ['close: SIGTERM', 'init', (app) => app.close('SIGTERM')],
  ['close', 'listen', (app) => app.close()],
])(
  'the log has a line at the begin, one for each phase and a summary for %s after %s()',
  async (reason, begin, end) => {
    const { app: module, logged } = await compile(metadata);
    const app = module.createNestApplication();
    await app[begin](0, '127.0.0.1');
    logged.log.length = 0;
    await end(app);
    expect(logged.log).toEqual([
      `Shutting down (${reason}), within 25 s`,
      expect.stringMatching(/^intake: http \d+ ms$/),
      expect.stringMatching(/^drain: executor mail \d+ ms, tracked work \d+ ms$/),
      expect.stringMatching(/^close: Orders.onModuleDestroy \d+ ms, Db.close \d+ ms\b/),
      expect.stringMatching(`^Shutdown \\(${reason}\\) took .*s; \\d steps, all clean$`),
    ]);
  },
);

test('steps with one name are told apart by their tokens, or else by their modules', async () => {
  class Queue {
    onApplicationShutdown() {}
  }
  class Cache {
    onModuleDestroy() {}
  }
  const queues = ['mail', Symbol('sms')].map((provide) => ({
    provide,
    useFactory: () => new Queue(),
  }));
  const imports = [class Shop {}, class Admin {}].map((module) => ({ module, providers: [Cache] }));
  const { app, shutdown, close } = await start({ imports, providers: [...queues, Db] });
  const register = ({ provide }) =>
    shutdown.register(() => {}, { name: 'pause', owner: app.get(provide) });
  queues.forEach(register);

  const planned = shutdown.plan().phases.flatMap(({ steps }) => steps.map(({ name }) => name));
  const names = [
    'Cache.onModuleDestroy (Admin)',
    'Cache.onModuleDestroy (Shop)',
    'Db.close',
    'Queue.onApplicationShutdown (mail)',
    'Queue.onApplicationShutdown (sms)',
    'pause (mail)',
    'pause (sms)',
    'tracked work',
  ];
  expect(planned.sort()).toEqual(names);
  expect((await close()).steps.map(({ name }) => name).sort()).toEqual(names);
});

test('a subscriber of events$ that throws is logged, and changes nothing', async () => {
  const { shutdown, logged, close } = await start(metadata);
  const boom = () => {
    throw new Error('boom');
  };
  const begin = filter(({ type }) => type === 'begin');
  const seen = [];
  shutdown.events$.subscribe((event) => event.type === 'begin' && boom());
  shutdown.events$.pipe(begin).subscribe(async () => boom());
  shutdown.events$.pipe(begin, map(boom)).subscribe();
  shutdown.events$.subscribe({
    next: ({ type }) => seen.push(type),
    complete: () => seen.push('complete'),
  });
  expect((await close()).clean).toBe(true);
  expect(logged.error.map((line) => line.split('\n')[0])).toEqual(
    Array(3).fill('A subscriber of events$ failed: boom'),
  );
  expect([seen[0], ...seen.slice(-3)]).toEqual(['begin', 'phase-end', 'end', 'complete']);
});

test("a user's text cannot forge a log line", async () => {
  const forged = 'x\n[Nest] FORGED \u001b[2J\r';
  const error = new Error(forged, { cause: new Error(forged) });
  const { app, shutdown, logged, close } = await start({
    imports: [ExecutorModule.register({ name: forged })],
  });
  app.get(getExecutorToken(forged)).execute(() => Promise.reject(error), { name: forged });
  shutdown.register(() => Promise.reject(error), { name: forged });
  await close();
  const lines = [...logged.error, ...logged.warn].flatMap((entry) => entry.split('\n'));
  expect(logged.error).toHaveLength(2);
  expect(lines.filter((line) => /^\s*\[Nest\]|\p{Cc}/u.test(line))).toEqual([]);
  expect(lines).toContainEqual(expect.stringMatching(/^ +at /));
});

test('close() ends under fake timers', async () => {
  const { close } = await start(metadata);
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());
  expect((await close()).clean).toBe(true);
});

describe('the termination log', () => {
  test('has the summary and the failures, in 4,096 bytes of whole characters', async () => {
    const terminationLog = join(scratchFolder(), 'log');
    const { shutdown, close } = await start({}, { terminationLog });
    shutdown.register(() => Promise.reject(new Error('€'.repeat(3000))), { name: 'flush' });
    await close();
    const bytes = readFileSync(terminationLog);
    expect(bytes.length).toBeLessThanOrEqual(4096);
    expect(String(bytes)).toMatch(
      /^Shutdown \(close\) .* flush\nflush \(close\) failed: €{1000,}$/,
    );
  });

  test('fails nothing if it cannot be written', async () => {
    const { app, shutdown, logged } = await start({}, { terminationLog: scratchFolder() });
    await app.close('SIGTERM');
    expect(shutdown.report.clean).toBe(true);
    expect(logged.warn).toEqual([expect.stringContaining('EISDIR')]);
  });
});

describe('nestjs-predestroy/testing', () => {
  test('a shutdown can be paused, looked at and finished', async () => {
    const { app, shutdown } = await start(metadata);
    const rehearsal = rehearseShutdown(app);
    await rehearsal.pauseAt(Phase.Announce);
    await rehearsal.pauseAt(Phase.Close);
    expect([shutdown.state, app.get(Db).isOpen]).toEqual(['draining', true]);
    await expect(rehearsal.pauseAt(Phase.Drain)).rejects.toThrow('drain has already begun');
    await rehearsal.pauseAt(Phase.Final);
    expect(app.get(Db).isOpen).toBe(false);

    const report = await rehearsal.finish();
    expect(report.reason).toEqual({ kind: 'signal', signal: 'SIGTERM' });
    assertClean(report);
    assertOrder(report, ['executor mail', 'Orders.onModuleDestroy', 'Db.close']);
    expect(() => assertOrder(report, ['Db.close', 'executor mail'])).toThrow(
      "Expected 'Db.close' to end before",
    );
    expect(() => assertOrder(report, ['Db.end'])).toThrow("No step is named 'Db.end'");
  });

  test('the deadline stands still during a pause', async () => {
    const { app } = await start(metadata, { timeout: '300ms' });
    const rehearsal = rehearseShutdown(app);
    await rehearsal.pauseAt(Phase.Announce);
    await new Promise((resolve) => setTimeout(resolve, 350));
    expect(stepNamed(await rehearsal.finish(), 'executor mail').startMs).toBeLessThan(300);
  });

  test("the application's own restart() does not end the test's process", async () => {
    const { app, shutdown } = await start(metadata);
    const rehearsal = rehearseShutdown(app);
    shutdown.register(() => Promise.reject(new Error('boom')), { name: 'bad' });
    shutdown.restart('new certificate');
    const report = await rehearsal.finish();
    expect(report.reason).toEqual({ kind: 'restart', detail: 'new certificate' });
    expect(() => assertClean(report)).toThrow(/bad +FAILED: boom/);
  });
});
