import { idleTogether } from '../tracking/activity.js';
import { InFlight } from '../tracking/in-flight.js';
import { hasMethods } from '../util/shape.js';
import { listNames } from '../util/text.js';
import { defineIntegration, type Kit } from './integration.js';

interface Database {
  readonly isOurs?: boolean;
  readonly opened?: boolean;
  executeSql(text: string, ...rest: unknown[]): Promise<unknown>;
  close(): Promise<void>;
}

interface Boss {
  work(name: string, ...rest: unknown[]): unknown;
  offWork(name: string, options: { wait: true }): Promise<void>;
  stop(options?: {
    close?: boolean;
    graceful?: boolean;
    wait?: boolean;
    timeout?: number;
  }): Promise<void>;
  getDb(): Database;
  /** Lists the workers. Version 10 has no way to. */
  getWipData?(): readonly { readonly name: string }[];
}

const nameOf = (queues: Iterable<string>): string => `pg-boss ${listNames(queues)}`.trimEnd();

/** Workers stop at the trigger and finish their jobs. The pool stays open, so that jobs can be sent. */
export const pgBoss = defineIntegration({
  option: 'pgBoss',
  package: 'pg-boss',
  versions: '10 and 12',
  setUp(kit) {
    kit.onHeld<Boss>(['offWork', 'notifyWorker', 'getDb'], (boss) => {
      if (!hasMethods(boss, ['getWipData'])) return drainByStopping(kit, boss);
      const queues = (): Set<string> => new Set(boss.getWipData!().map(({ name }) => name));
      kit.addSource({
        get name() {
          return nameOf(queues());
        },
        get isService() {
          return queues().size > 0;
        },
        stop: () => Promise.all([...queues()].map((name) => boss.offWork(name, { wait: true }))),
      });
    });
  },
});

/** Only `stop()` reaches all workers of version 10. It does nothing the second time. */
function drainByStopping(kit: Kit, boss: Boss): void {
  const db = boss.getDb();
  const queues = new Set<string>();
  const fetches = new InFlight();
  let stopping: Promise<void> | undefined;

  const { work } = kit.addSource({
    get name() {
      return nameOf(queues);
    },
    async stop() {
      // `stop()` would not wait for the jobs that a running fetch is about to bring.
      if (!fetches.isIdle) await idleTogether(() => [fetches]);
      // At its timeout it fails the jobs in hand, which lets another process retry them.
      const { timeout, reserve } = kit.settings.limits;
      await (stopping = boss.stop({
        close: false,
        graceful: true,
        wait: true,
        timeout: timeout - reserve,
      }));
    },
  });
  kit.patch(boss, 'work', (proceed, args) => (queues.add(args[0]), proceed(...args)));
  kit.patch(db, 'executeSql', (proceed, args) => {
    const query = proceed(...args);
    if (/SKIP LOCKED/i.test(args[0])) fetches.watch('fetch', query);
    // It does not await the query that completes a job.
    return /SET completed_on|DELETE FROM/i.test(args[0]) && kit.isStopping
      ? work.watch('completion', query)
      : query;
  });
  kit.patch(boss, 'stop', async (proceed, [options]) => {
    const ours = stopping;
    await proceed(options);
    if (!ours || options?.close === false) return;
    await ours;
    if (db.isOurs && db.opened) await db.close();
  });
}
