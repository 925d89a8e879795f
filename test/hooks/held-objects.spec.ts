// Executors and objects with hooks that are no providers themselves.
import { describe, expect, test } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { PreDestroy, TaskExecutor } from '../../src/index.js';
import { start, stepNamed } from '../support/app-rig.js';
import { deferred, forever, turns } from '../support/deferred.js';
import { launch } from '../support/launch.js';

@Injectable()
class Db {
  readonly rows = [];
  write = async (row) => void (await turns(), this.rows.push(row));
  onModuleDestroy() {
    this.rows.push('closed');
  }
}

/** Starts an application in which one provider injects `Db`, and has what `fieldsFor` gives. */
async function holding(fieldsFor, options = {}) {
  const holder = { provide: 'Holder', inject: [Db], useFactory: fieldsFor };
  const rig = await start({ providers: [Db, holder] }, options);
  return { ...rig, holder: rig.app.get('Holder'), db: rig.app.get(Db) };
}

describe('an executor in a field', () => {
  test('is in the plan, and drains before anything closes, also if it is made late', async () => {
    const { holder, db, shutdown, close } = await holding(() => ({ tasks: new TaskExecutor() }));
    expect(String(shutdown.plan())).toContain('executor Holder.tasks');
    holder.byTenant = new Map([['a', new TaskExecutor({ name: 'a', concurrency: 1 })]]);
    holder.tasks.execute(() => db.write('task'));
    for (const row of ['a 1', 'a 2']) holder.byTenant.get('a').execute(() => db.write(row));
    expect((await close()).clean).toBe(true);
    expect(db.rows).toEqual(['task', 'a 1', 'a 2', 'closed']);
  });

  test('saves and names what it abandons', async () => {
    const tasks = new TaskExecutor({ drainTimeout: '1ms' });
    const { db, close, logged } = await holding(() => ({ tasks }), { timeout: '1s' });
    tasks.execute(forever, { name: 'mail', onAbandoned: () => db.write('saved') });
    expect((await close()).failed).toBe(true);
    expect(db.rows).toEqual(['saved', 'closed']);
    expect(logged.error).toEqual([expect.stringContaining('abandoned 1 of its tasks: mail')]);
  });

  test.each([false, true])(
    "still takes a task from its holder's hook (other work has hung: %s)",
    async (hangs) => {
      const tasks = new TaskExecutor();
      const { db, shutdown, close } = await holding(
        ({ write }) => ({ tasks, onModuleDestroy: () => tasks.submit(() => write('last')) }),
        { timeout: '1s', reserve: '900ms' },
      );
      if (hangs) void shutdown.track('hangs', forever());
      await close();
      expect(db.rows).toEqual(['last', 'closed']);
    },
  );

  test('that a testing module does not hold is left alone', async () => {
    const { close } = await holding(() => ({}));
    const other = new TaskExecutor();
    other.execute(forever);
    expect([(await close()).clean, other.isShutdown]).toEqual([true, false]);
  });
});

describe('an object with @PreDestroy in a field', () => {
  class Batch {
    constructor(readonly db) {}
    @PreDestroy() flush() {
      return this.db.write('batch');
    }
    onModuleDestroy() {
      this.db.rows.push("Nest's hook");
    }
  }

  test("has its hook run once, after its holder's and before what that injects", async () => {
    const { db, close } = await holding((db) => {
      const batch = new Batch(db);
      return { deep: { list: [batch] }, batch, onModuleDestroy: () => db.write('holder') };
    });
    expect(stepNamed(await close(), 'Batch.flush').status).toBe('ok');
    expect(db.rows).toEqual(['holder', 'batch', 'closed']);
  });

  test.each([false, true])(
    'that two providers hold follows the users of both (one injects the other: %s)',
    async (isChain) => {
      const shared = { batch: undefined };
      const holder = (provide, inject) => ({
        provide,
        inject,
        useFactory: (db) => ({
          shared: Object.assign(shared, { batch: shared.batch ?? new Batch(db) }),
        }),
      });
      const user = (name, count) => ({
        provide: `user of ${name}`,
        inject: [name, Db],
        useFactory: (_, db) => ({
          async onModuleDestroy() {
            for (let row = 0; row < count; row++) await db.write(name);
          },
        }),
      });
      const providers = [
        Db,
        holder('a', [Db]),
        holder('b', isChain ? [Db, 'a'] : [Db]),
        user('a', 1),
        user('b', 3),
      ];
      const { app, close } = await start({ providers });
      expect((await close()).clean).toBe(true);
      expect(app.get(Db).rows.slice(4)).toEqual(['batch', 'closed']);
    },
  );

  test.each(['intake', 'flush'])('that is made during %s has its hook run too', async (phase) => {
    const { holder, db, shutdown, close } = await holding(() => ({ batches: [] }));
    shutdown.register(() => holder.batches.push(new Batch(db)), { name: 'make', phase });
    await close();
    expect(db.rows).toEqual(['batch', 'closed']);
  });

  test.each([
    ['an array', (all) => all],
    [
      'a Map of records',
      (all) => new Map(all.map((one, id) => [id, { id, a: 1, b: 2, c: 3, one }])),
    ],
    ['a record', (all) => ({ ...all })],
  ])('may be one of 3,000 in %s, whose hooks run side by side', async (_, collect) => {
    const all = deferred();
    let begun = 0;
    class Session {
      @PreDestroy() close() {
        if (++begun === 3000) all.resolve();
        return all.promise;
      }
    }
    const sessions = collect(Array.from({ length: 3000 }, () => new Session()));
    const { close } = await holding(() => ({ sessions }));
    expect([(await close()).clean, begun]).toEqual([true, 3000]);
  });

  test('and one of another class run in the order of their fields', async () => {
    class Client {
      constructor(readonly db) {}
      @PreDestroy() close() {
        this.db.rows.push('client');
      }
    }
    const { db, close } = await holding((db) => ({ batch: new Batch(db), client: new Client(db) }));
    await close();
    expect(db.rows).toEqual(['batch', 'client', 'closed']);
  });

  test('has none once its holder has let go of it', async () => {
    const { holder, db, close } = await holding((db) => ({ batch: new Batch(db) }));
    holder.batch = undefined;
    await close();
    expect(db.rows).toEqual(['closed']);
  });

  test('that is a provider, or made from one, has no second', async () => {
    @Injectable()
    class Service {
      @Inject(Db) db;
      view = Object.create(this);
      helper = { parent: this };
      @PreDestroy() close() {
        return this.db.write('service');
      }
    }
    const { app, close } = await start({ providers: [Db, Service] });
    await close();
    expect(app.get(Db).rows).toEqual(['service', 'closed']);
  });
});

describe('in a real process', () => {
  test.each([
    ['a #private field', {}],
    ['a #private field', { closes: true }],
    ['a module', {}],
    ['a call that begins during the shutdown', {}],
    ['a field', { isDecorated: true }],
    ['a provider', { isDecorated: true }],
  ])('an executor in %s drains, with %j', async (place, config) => {
    const app = launch('first-hour', { place, options: { runningCalls: false }, ...config });
    await app.ready();
    if (config.closes) app.open('close');
    else app.kill();
    await app.waitFor('phase drain');
    await app.settle();
    app.open('task');
    await app.expectExit(0);
    app.expectOrder('wrote task', 'wrote holder', 'wrote batch', 'database closed');
    expect(app.report.clean).toBe(true);
    const executors = app.report.steps.filter(({ name }) => name.startsWith('executor'));
    expect(executors).toHaveLength(place === 'a field' || place === 'a provider' ? 2 : 3);
  });

  test("the close() of a second application leaves the first's hidden executor alone", async () => {
    const app = launch('first-hour', { place: 'a #private field', closesAnother: true });
    await app.waitFor('closed another: true');
    app.open('task');
    await app.waitFor('wrote task');
  });
});
