import { setImmediate } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import {
  ExecutorModule,
  getExecutorToken,
  InjectExecutor,
  Phase,
  ShuttingDownError,
  TaskExecutor,
} from '../../src/index.js';
import { compile, phaseBegins, start, stepNamed } from '../support/app-rig.js';
import { deferred, forever, untilAborted } from '../support/deferred.js';

/** An application with the executors `a` and `b`, and a database that closes in `onModuleDestroy`. */
async function rig(optionsOfA = {}, options = {}) {
  const rows = [];
  const started = await start(
    {
      imports: [
        ExecutorModule.registerAsync({
          name: 'a',
          useFactory: async () => ({ concurrency: 1, ...optionsOfA }),
        }),
      ],
      providers: [
        { provide: 'b', useValue: new TaskExecutor() },
        { provide: 'db', useValue: { onModuleDestroy: () => rows.push('closed') } },
      ],
    },
    options,
  );
  const write = async (row) => {
    for (let turn = 0; turn < 5; turn++) await setImmediate();
    rows.push(row);
  };
  const { app, shutdown } = started;
  return {
    ...started,
    rows,
    write,
    a: app.get(getExecutorToken('a')),
    b: app.get('b'),
    at: (phase) => phaseBegins(shutdown, phase),
  };
}

describe('executors', () => {
  test('they and tracked work drain together, with all that they hand to each other', async () => {
    const { a, b, shutdown, rows, write, close, at } = await rig();
    const hop = (n) => async () => {
      await write(n);
      if (n % 3 === 0) b.execute(hop(n + 1));
      if (n % 3 === 1) void shutdown.track('hop', hop(n + 1));
      if (n === 2) a.execute(hop(n + 1));
    };
    a.execute(() => at(Phase.Drain));
    a.execute(hop(0));
    expect((await close()).clean).toBe(true);
    expect(rows).toEqual([0, 1, 2, 3, 4, 5, 'closed']);
    expect(() => a.execute(forever)).toThrow(ShuttingDownError);
  });

  test('a loop that awaits one task after another is not cut between two', async () => {
    const { a, rows, write, close } = await rig();
    void (async () => {
      for (const row of [1, 2, 3]) {
        await a.submit(() => write(row));
        for (let layer = 0; layer < 100; layer++) await Promise.resolve();
      }
    })();
    await close();
    expect(rows).toEqual([1, 2, 3, 'closed']);
  });

  test('they take tasks from Drain hooks of priority 0, and refuse those below', async () => {
    const { a, shutdown, rows, write, close } = await rig();
    const hook = (name) => () => write('hook').then(() => a.execute(() => write(name)));
    shutdown.register(hook('accepted'), { name: 'zero', phase: Phase.Drain });
    shutdown.register(hook('refused'), { name: 'below', phase: Phase.Drain, priority: -1 });
    expect(stepNamed(await close(), 'below').error).toBeInstanceOf(ShuttingDownError);
    expect(rows).toEqual(['hook', 'accepted', 'hook', 'closed']);
  });

  test('at its limit each unfinished task is saved while the database is open', async () => {
    const { a, rows, write, close, logged } = await rig(
      { concurrency: 3, drainTimeout: '20ms' },
      { timeout: '1s' },
    );
    const submit = (name, task) => a.submit(task, { name, onAbandoned: () => write(name) });
    const deaf = submit('deaf', forever);
    void submit('gives up', untilAborted);
    const finishes = submit('finishes', (signal) => untilAborted(signal).catch(() => 'done'));
    const queued = submit('queued', forever);
    a.execute(forever, { name: 'unsaved' });

    const report = await close();
    expect(rows.pop()).toBe('closed');
    expect(rows.toSorted()).toEqual(['deaf', 'gives up', 'queued']);
    expect(stepNamed(report, 'executor a').error.message).toMatch(
      /waiting for deaf, gives up, finishes, queued, unsaved/,
    );
    expect(stepNamed(report, 'executor a onAbandoned').status).toBe('ok');
    expect(report.handedBack.map(({ name }) => name).sort()).toEqual(rows.toSorted());
    expect(stepNamed(report, 'executor b').status).toBe('ok');
    expect(logged.error).toContainEqual(
      expect.stringContaining(
        '; executor a abandoned 4 of its tasks: deaf, queued, unsaved, gives up.',
      ),
    );
    expect(await finishes).toBe('done');
    for (const dropped of [deaf, queued]) await expect(dropped).rejects.toThrow(ShuttingDownError);
  });

  test('an onAbandoned that fails is named, and the others still run', async () => {
    const { a, rows, write, close } = await rig({ drainTimeout: 0 });
    a.execute(untilAborted, {
      name: 'first',
      onAbandoned: () => Promise.reject(new Error('disk full')),
    });
    a.execute(forever, { onAbandoned: () => write('second') });
    expect(stepNamed(await close(), 'executor a onAbandoned').error.message).toBe(
      'not saved: first (disk full)',
    );
    expect(rows).toEqual(['second', 'closed']);
  });

  test('one that is idle at its drainTimeout still takes tasks from a busy one', async () => {
    const { a, b, rows, write, close, at } = await rig({ drainTimeout: 0 });
    b.execute(async () => {
      await at(Phase.Drain);
      await write('b');
      await a.submit(() => write('a'));
    });
    expect((await close()).clean).toBe(true);
    expect(rows).toEqual(['b', 'a', 'closed']);
  });

  test("a failure after execute() goes to Nest's logger with its stack", async () => {
    const { a, logged } = await rig();
    a.execute(() => Promise.reject(new Error('bounced')), { name: 'welcome' });
    await a.onIdle();
    expect(logged.error).toEqual([
      expect.stringMatching(/^TaskExecutor a: welcome failed: bounced\n.*\n +at /),
    ]);
  });

  test('a name is global, must be unique and must exist', async () => {
    @Injectable()
    class Mailer {
      constructor(@InjectExecutor('mail') readonly executor) {}
    }
    @Module({ providers: [Mailer] })
    class Feature {}
    const withExecutors = (...names) =>
      compile({ imports: [Feature, ...names.map((name) => ExecutorModule.register({ name }))] });
    expect((await withExecutors('mail')).app.get(Mailer).executor).toBeInstanceOf(TaskExecutor);
    // Nest 10 makes one module of two imports that are alike.
    const twice = [1, 2].map((concurrency) =>
      ExecutorModule.register({ name: 'mail', concurrency }),
    );
    await expect(compile({ imports: twice })).rejects.toThrow(
      "name must be unique, but got 'mail' twice",
    );
    await expect(withExecutors('email')).rejects.toThrow(
      /resolve dependencies of the Mailer .*ExecutorModule\.register\({ name: 'mail' }\)/s,
    );
    expect(() => ExecutorModule.register({})).toThrow(
      'ExecutorModule: name must be a non-empty string',
    );
  });
});

describe('track()', () => {
  test('work that a Flush or Close hook starts is awaited, and after the end it is refused', async () => {
    const { shutdown, rows, write, close } = await rig();
    for (const [phase, priority] of [
      [Phase.Flush, -9],
      [Phase.Close, 9],
    ]) {
      shutdown.register(() => void shutdown.track('work', write(phase)), {
        name: phase,
        phase,
        priority,
      });
    }
    expect((await close()).clean).toBe(true);
    expect(rows).toEqual(['flush', 'close', 'closed']);
    const refused = jest.fn();
    await expect(shutdown.track('too late', refused)).rejects.toThrow(ShuttingDownError);
    expect(refused).not.toHaveBeenCalled();
  });

  test('its signal fires at the limit and not at the trigger, and it is named once', async () => {
    const { shutdown, rows, write, close, at } = await rig({}, { timeout: '1s', reserve: '900ms' });
    let signal;
    void shutdown.track('export', (given) =>
      untilAborted((signal = given)).finally(() => write('unwound')),
    );
    const closing = close();
    await at(Phase.Drain);
    expect([shutdown.stopping.aborted, signal.aborted]).toEqual([true, false]);
    const failures = (await closing).steps.filter(({ status }) => status !== 'ok');
    expect(failures.map(({ name, error }) => [name, error.pending])).toEqual([
      ['tracked work', ['export']],
    ]);
    expect(rows).toEqual(['unwound', 'closed']);
  });

  test('it gives the result or the error of the work', async () => {
    const { shutdown } = await rig();
    expect(await shutdown.track('value', Promise.resolve(1))).toBe(1);
    await expect(shutdown.track('error', () => JSON.parse('{'))).rejects.toThrow('JSON');
    expect(() => shutdown.track('nothing')).toThrow(
      'must be a promise or a function, but got undefined',
    );
  });
});

describe('addSource()', () => {
  test('a source stops at the trigger, finishes its work, and then commits', async () => {
    const { shutdown, a, rows, write, close, at } = await rig();
    const source = shutdown.addSource({
      name: 'sqs',
      stop: () => rows.push('stopped'),
      finish: () => write('committed'),
    });
    void source.track(
      'message',
      at(Phase.Intake).then(() => a.submit(() => write('handled'))),
    );
    const closing = close();
    expect(rows).toEqual(['stopped']);
    expect(stepNamed(await closing, 'sqs')).toMatchObject({ phase: 'intake', status: 'ok' });
    expect(rows).toEqual(['stopped', 'handled', 'committed', 'closed']);
  });

  test('hooks of its phase run beside it, and those of a lower priority after it', async () => {
    const { shutdown, rows, write, close } = await rig({}, { timeout: '2s' });
    const poll = deferred();
    void shutdown.addSource({ name: 'sqs' }).track(
      'poll',
      poll.promise.then(() => write('poll')),
    );
    shutdown.register(() => poll.resolve(), { name: 'end the poll', phase: Phase.Intake });
    shutdown.register(() => rows.push('lower'), {
      name: 'lower',
      phase: Phase.Intake,
      priority: -1,
    });
    expect(String(shutdown.plan())).toMatch(
      /end the poll +up to 1.5 s\n +lower .*\n +after sqs, end the poll \(higher priority\)/,
    );
    expect((await close()).clean).toBe(true);
    expect(rows).toEqual(['poll', 'lower', 'closed']);
  });

  test('Announce hooks run during the readiness delay, whatever their owner or priority', async () => {
    const { app, shutdown, write } = await rig({}, { timeout: '2s', readinessDelay: 500 });
    shutdown.addSource({ name: 'socket', phase: Phase.Intake });
    for (const priority of [0, -1])
      shutdown.register(() => write(priority), { name: 'leave', phase: Phase.Announce, priority });
    await app.close('SIGTERM');
    expect(shutdown.report.clean).toBe(true);
    expect(stepNamed(shutdown.report, 'socket').startMs).toBeGreaterThanOrEqual(498);
  });

  test('if its stop() fails, its work still finishes', async () => {
    const { shutdown, rows, write, close } = await rig();
    const message = deferred();
    const source = shutdown.addSource({
      name: 'sqs',
      stop: () => (message.resolve(), Promise.reject(new Error('no'))),
    });
    void source.track(
      'message',
      message.promise.then(() => write('handled')),
    );
    expect(stepNamed(await close(), 'sqs').status).toBe('failed');
    expect(rows).toEqual(['handled', 'closed']);
  });

  test.each([
    ['stop', 'sqs', ['stop()']],
    ['finish', 'sqs finish', []],
  ])('a %s() that hangs is named', async (part, step, pending) => {
    const { shutdown, close } = await rig({}, { timeout: '400ms' });
    shutdown.addSource({ name: 'sqs', timeout: '50ms', [part]: forever });
    expect(stepNamed(await close(), step)).toMatchObject({
      status: 'timed-out',
      error: { pending },
    });
  });

  test.each([
    [true, () => 'done'],
    [false, forever],
    [false, untilAborted],
  ])(
    'finish is told that drained is %s, is awaited, and its error is named',
    async (drained, work) => {
      const { shutdown, rows, write, close } = await rig({}, { timeout: '800ms' });
      const finish = (context) =>
        write(context.drained).then(() => Promise.reject(new Error('no')));
      void shutdown.addSource({ name: 'sqs', timeout: '20ms', finish }).track('message', work);
      expect(stepNamed(await close(), 'sqs finish').error.message).toBe('no');
      expect(rows).toEqual([drained, 'closed']);
    },
  );

  test('finish is told that it has not drained if stop has failed', async () => {
    const { shutdown, rows, write, close } = await rig();
    const stop = () => Promise.reject(new Error('no'));
    shutdown.addSource({ name: 'sqs', stop, finish: ({ drained }) => write(drained) });
    expect(stepNamed(await close(), 'sqs').error.message).toBe('no');
    expect(rows).toEqual([false, 'closed']);
  });

  test('a removed source has no step, and what it had in hand still finishes', async () => {
    const { shutdown, rows, write, close, at } = await rig();
    const stop = jest.fn();
    const source = shutdown.addSource({ name: 'tenant', stop, finish: stop });
    void source.track('early', () => at(Phase.Drain).then(() => write('early')));
    source.remove();
    void source.track('late', () => at(Phase.Drain).then(() => write('late')));
    expect(String(shutdown.plan())).not.toContain('tenant');
    expect(stepNamed(await close(), 'tenant')).toBeUndefined();
    expect(rows).toEqual(['early', 'late', 'closed']);
    expect(stop).not.toHaveBeenCalled();
  });

  test('one that is added during the shutdown is stopped and awaited', async () => {
    const { shutdown, rows, write, close } = await rig();
    const add = () => void shutdown.addSource({ name: 'late', stop: () => write('stopped') });
    shutdown.register(add, { name: 'add', phase: Phase.Flush });
    await close();
    expect(rows).toEqual(['stopped', 'closed']);
  });
});
