// pg-boss is drained in one of three ways, because its versions differ in what they show of their workers.
import { allEnded, waitWhile } from '../tracking/entry.js';
import { InFlight } from '../tracking/in-flight.js';
import { listNames } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

/** pg-boss from 12.18 on, which can list its workers. */
interface ListingBoss {
  /** Lists the workers. */
  getWipData(): readonly { readonly name: string }[];
  offWork(name: string, options: { wait: true }): Promise<void>;
}

/** pg-boss from 10 to 12.17, which hides its workers. */
interface HidingBoss {
  work(name: string, ...rest: unknown[]): unknown;
  getQueues(): Promise<readonly { readonly name: string }[]>;
  /** Tells the workers of a queue to stop. */
  offWork(name: string, options: { wait: false }): Promise<void>;
  /** A second call does nothing. */
  stop(options?: {
    close?: boolean;
    graceful?: boolean;
    wait?: boolean;
    timeout?: number;
  }): Promise<void>;
  emit(event: string, ...args: unknown[]): boolean;
  getDb(): Database;
}

interface Database {
  /** Whether pg-boss has created the pool itself. Version 10 sets `isOurs`, and later versions set `_pgbdb`. */
  readonly isOurs?: boolean;
  readonly _pgbdb?: boolean;
  readonly opened?: boolean;
  /** The pool of `pg`. Up to version 12.17, pg-boss takes a client from it for one query at a time. */
  readonly pool?: Readonly<Record<'totalCount' | 'idleCount' | 'waitingCount', number>>;
  executeSql(...args: unknown[]): Promise<unknown>;
  close?(): Promise<void>;
}

type Ids = string | readonly string[];

interface Worker {
  readonly name: string;
  readonly stopped: boolean;
  readonly options: { readonly teamRefill?: boolean };
}

/** The manager of pg-boss 9. Only the workers call `fetch`, `complete` and `fail` through this object. */
interface Manager {
  getWorkers(): readonly Worker[];
  /** Tells the workers to stop, and does not wait for them. */
  stop(): Promise<void>;
  fetch(name: string, ...rest: unknown[]): Promise<readonly { id: string }[] | null>;
  complete(ids: Ids, ...rest: unknown[]): Promise<unknown>;
  fail(ids: Ids, ...rest: unknown[]): Promise<unknown>;
}

const BOSS_SHAPE = ['fetch', 'complete', 'fail', 'unschedule', 'getSchedules'];

const nameOf = (queues: Iterable<string>): string => `pg-boss ${listNames(queues)}`.trimEnd();
const isInternal = (queue: string): boolean => queue.startsWith('__pgboss__');

/** Workers stop at the trigger and finish their jobs. The pool stays open, so that jobs can be sent. */
export const pgBoss = defineIntegration({
  option: 'pgBoss',
  package: 'pg-boss',
  versions: '9.0 to 12.40',
  setUp(kit) {
    kit.onHeld<ListingBoss>([...BOSS_SHAPE, 'getWipData'], (boss) => drainByName(kit, boss));
    kit.onHeld<HidingBoss>([...BOSS_SHAPE, 'getDb'], (boss) => drainByStopping(kit, boss));
    kit.onHeld<{ manager: Manager }>(BOSS_SHAPE, ({ manager }) => drainManager(kit, manager));
  },
});

/** Adds a source that is named after the queues known so far, and returns the counter of its work. */
function addNamedSource(kit: Kit, queues: () => Set<string>, stop: () => unknown): InFlight {
  return kit.addSource({
    get name() {
      return nameOf(queues());
    },
    stop,
  }).work;
}

const ownsPool = (db: Database): boolean => Boolean(db.isOurs || db._pgbdb);

/** The number of queries that run, or wait for a client, in a pool that pg-boss has created. */
function queriesInPool(db: Database): number {
  if (!ownsPool(db) || !db.pool) return 0;
  return db.pool.totalCount - db.pool.idleCount + db.pool.waitingCount;
}

/** Drains a `ListingBoss`, by stopping the workers of each queue. */
function drainByName(kit: Kit, boss: ListingBoss): void {
  requireMembers(boss, ['offWork()']);
  const queues = (): Set<string> => new Set(boss.getWipData().map(({ name }) => name));
  addNamedSource(kit, queues, () =>
    Promise.all([...queues()].map((name) => boss.offWork(name, { wait: true }))),
  );
}

/** Drains pg-boss 9, by stopping its manager. */
function drainManager(kit: Kit, manager: Manager): void {
  requireMembers(manager, ['getWorkers()', 'stop()']);
  const running = (): string[] =>
    manager.getWorkers().flatMap(({ name, stopped }) => (stopped || isInternal(name) ? [] : name));
  const work = addNamedSource(
    kit,
    () => new Set(running()),
    async () => {
      await manager.stop();
      await waitWhile(() => running().length > 0);
    },
  );

  // With `teamRefill`, a worker does not wait for its jobs. So each job is counted from its fetch until it is
  // completed or failed.
  const refills = (queue: string): boolean =>
    manager.getWorkers().some(({ name, options }) => name === queue && options.teamRefill);
  const inHand = new Map<string, () => void>();
  const end = (id: string): void => {
    inHand.get(id)?.();
    inHand.delete(id);
  };
  kit.patch(manager, 'fetch', async (proceed, args) => {
    const jobs = await proceed(...args);
    for (const { id } of refills(args[0]) ? (jobs ?? []) : []) {
      end(id);
      inHand.set(id, work.begin(`job ${args[0]}`));
    }
    return jobs;
  });
  for (const outcome of ['complete', 'fail'] as const) {
    kit.patch(manager, outcome, (proceed, args) =>
      proceed(...args).finally(() => [args[0]].flat().forEach(end)),
    );
  }
}

/**
 * Drains a `HidingBoss`, in which only `stop()` waits for the jobs. We call `stop()` without closing the
 * pool, and withhold the `stopped` event. When the owner calls `stop()` later, our patch closes the pool and
 * emits that event.
 */
function drainByStopping(kit: Kit, boss: HidingBoss): void {
  requireMembers(boss, ['getQueues()', 'offWork()', 'stop()']);
  const db = boss.getDb();
  const stop = boss.stop.bind(boss);
  const queues = new Set<string>();
  const queries = new InFlight();
  let stopping: Promise<void> | undefined;
  let withholdsEvent = false;

  const stopWorkers = async (): Promise<void> => {
    // Up to version 11, `stop()` would not wait for the jobs that a running fetch is about to bring. So first
    // tell the workers to stop, and wait for the queries that are running at that moment.
    const all = await boss.getQueues().catch(ignore);
    for (const { name } of all ?? []) await boss.offWork(name, { wait: false });
    // A worker's first fetch begins before we find the boss and count its queries. Only the pool shows it.
    await waitWhile(() => queriesInPool(db) > queries.running().length);
    await allEnded(queries.running());
    // When its timeout is reached, `stop()` fails the running jobs, which lets another process retry them.
    const { timeout, reserve } = kit.host.settings.limits;
    withholdsEvent = true;
    stopping = stop({ close: false, graceful: true, wait: true, timeout: timeout - reserve });
    await stopping.finally(() => (withholdsEvent = false));
    // Version 10 does not await the query that completes a job.
    await allEnded(queries.running());
  };
  addNamedSource(kit, () => queues, stopWorkers);
  kit.patch(boss, 'work', (proceed, args) => (queues.add(args[0]), proceed(...args)));
  kit.patch(db, 'executeSql', (proceed, args) => queries.watch('query', proceed(...args)));

  let owesEvent = false;
  kit.patch(boss, 'emit', (proceed, args) =>
    args[0] === 'stopped' && withholdsEvent ? (owesEvent = true) : proceed(...args),
  );
  kit.patch(boss, 'stop', async (proceed, [options]) => {
    if (stopping) await stopping;
    if (!owesEvent) return proceed(options);
    owesEvent = false;
    if (options?.close !== false && ownsPool(db) && db.opened) await db.close?.();
    // With `wait: false`, the caller starts to listen for the event only after `stop()` has resolved.
    if (options?.wait === false) setImmediate(() => boss.emit('stopped'));
    else boss.emit('stopped');
  });
}
