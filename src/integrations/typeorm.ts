import { types } from 'node:util';
import type { CallSubject, UndeclaredCalls } from '../calls/undeclared-calls.js';
import type { Call } from '../tracking/in-flight.js';
import { mapResult } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

/** Every query and transaction goes through a query runner, whichever API of TypeORM has built it. */
interface QueryRunner {
  readonly driver: object;
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
  query(...args: unknown[]): Promise<unknown>;
  startTransaction(...args: unknown[]): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  /** The `DataSource` also calls this method when it closes. */
  release(): Promise<void>;
}

interface DataSource {
  /** A runner takes no connection until it is used. */
  readonly driver: { createQueryRunner(mode: 'master'): QueryRunner };
}

/** A MongoDB data source is left out, because it has neither SQL nor such a query runner. */
const isDataSource = (instance: object): boolean =>
  hasMethods(instance, ['createEntityManager', 'buildMetadatas']) &&
  peek(peek(instance, 'options'), 'type') !== 'mongodb';

/** How one application counts the work of one `DataSource`. */
interface Counting extends CallSubject {
  readonly kit: Kit;
  readonly calls: UndeclaredCalls;
}

/**
 * The wrappers are on the query runners' class, so a runner finds who counts its work through its driver.
 * Applications may share a `DataSource`, which must not keep them in memory.
 */
const byDriver = new WeakMap<object, WeakRef<Counting>[]>();
const transactions = new WeakMap<QueryRunner, Call<Counting>[]>();
/** The prototypes of query runners that have been wrapped. */
const wrapped = new WeakSet<QueryRunner>();

/** Queries and transactions count as running calls of the provider that has the `DataSource`. */
export const typeorm = defineIntegration({
  option: 'typeorm',
  package: 'typeorm',
  versions: '0.3 to 1.1',
  setUp(kit) {
    /** This keeps them alive for as long as the application lives. */
    const countings: Counting[] = [];
    kit.onHeld<DataSource>(isDataSource, ({ driver }, _, provider) => {
      const runner = driver.createQueryRunner('master');
      requireMembers(runner, ['driver', 'isTransactionActive', 'isReleased']);
      requireMembers(runner, ['query()', 'startTransaction()', 'release()']);
      requireMembers(runner, ['commitTransaction()', 'rollbackTransaction()']);
      const prototype: QueryRunner = Object.getPrototypeOf(runner);
      if (!wrapped.has(prototype)) wrapRunners(prototype);
      countings.push({ kit, calls: kit.host.undeclared, provider });
      const others = byDriver.get(driver)?.filter((other) => other.deref()) ?? [];
      byDriver.set(driver, [...others, new WeakRef(countings.at(-1)!)]);
    });
  },
});

function wrapRunners(prototype: QueryRunner): void {
  wrapped.add(prototype);
  const isFresh = types.isAsyncFunction(prototype.query);
  // A request may make dozens of queries, so this uses `mapResult()`, which is cheaper than `kit.patch()`.
  mapResult(prototype, 'query', (runner, result) => {
    for (const one of countingsOf(runner))
      result = one.calls.watch('TypeORM query', result, one, isFresh);
    return result;
  });
  mapResult(prototype, 'startTransaction', (runner, result) => {
    const enter = (one: Counting): Call<Counting> => one.calls.enter('TypeORM transaction', one);
    if (!transactions.get(runner)?.length) transactions.set(runner, countingsOf(runner).map(enter));
    return endTransactionAfter(runner, result, false);
  });
  for (const end of ['commitTransaction', 'rollbackTransaction', 'release'] as const) {
    mapResult(prototype, end, (runner, result) =>
      endTransactionAfter(runner, result, end === 'commitTransaction'),
    );
  }
}

function countingsOf({ driver }: QueryRunner): Counting[] {
  const all = (byDriver.get(driver) ?? []).map((one) => one.deref());
  return all.filter((one): one is Counting => one?.kit.isOn === true);
}

/**
 * Once `step` has settled, stops counting the runner's transaction if the transaction is over. One that has
 * ended without a commit counts as failed.
 */
function endTransactionAfter(runner: QueryRunner, step: unknown, isCommit: boolean): unknown {
  const calls = transactions.get(runner);
  if (!calls?.length) return step;
  return Promise.resolve(step).finally(() => {
    if (runner.isTransactionActive && !runner.isReleased) return;
    if (transactions.get(runner) === calls) transactions.delete(runner);
    const end = isCommit && !runner.isTransactionActive ? 'leave' : 'fail';
    for (const call of calls) call.subject.calls[end](call);
  });
}
