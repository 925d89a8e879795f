import { types } from 'node:util';
import type { CallSubject, UndeclaredCalls } from '../calls/undeclared-entry.js';
import type { Call } from '../tracking/in-flight.js';
import { isExempt } from '../tracking/origin.js';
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

/** How the work of one `DataSource` is counted. */
interface Counting extends CallSubject {
  readonly kit: Kit;
  readonly calls: UndeclaredCalls;
}

// The wrappers are on the query runners' class, which data sources share. So a runner finds the `Counting` of
// its data source through its driver.
const byDriver = new WeakMap<object, Counting>();
const transactions = new WeakMap<QueryRunner, Call<Counting>>();
/** The prototypes of query runners that have been wrapped. */
const wrapped = new WeakSet<QueryRunner>();

/** Queries and transactions count as running calls of the provider that has the `DataSource`. */
export const typeorm = defineIntegration({
  option: 'typeorm',
  package: 'typeorm',
  versions: '0.3 to 1.1',
  setUp(kit) {
    kit.onHeld<DataSource>(isDataSource, ({ driver }, _, provider) => {
      const runner = driver.createQueryRunner('master');
      requireMembers(runner, ['driver', 'isTransactionActive', 'isReleased']);
      requireMembers(runner, ['query()', 'startTransaction()', 'release()']);
      requireMembers(runner, ['commitTransaction()', 'rollbackTransaction()']);
      const prototype: QueryRunner = Object.getPrototypeOf(runner);
      if (!wrapped.has(prototype)) wrapRunners(prototype);
      byDriver.set(driver, { kit, calls: kit.host.undeclared, provider });
    });
  },
});

function wrapRunners(prototype: QueryRunner): void {
  wrapped.add(prototype);
  const isFresh = types.isAsyncFunction(prototype.query);
  // A request may make dozens of queries, so this uses `mapResult()`, which is cheaper than `kit.patch()`.
  mapResult(prototype, 'query', (runner, result) => {
    const counting = countingOf(runner);
    return counting ? counting.calls.watch('TypeORM query', result, counting, isFresh) : result;
  });
  mapResult(prototype, 'startTransaction', (runner, result) => {
    const counting = transactions.has(runner) ? undefined : countingOf(runner);
    if (counting) transactions.set(runner, counting.calls.enter('TypeORM transaction', counting));
    return endTransactionAfter(runner, result, false);
  });
  for (const end of ['commitTransaction', 'rollbackTransaction', 'release'] as const) {
    mapResult(prototype, end, (runner, result) =>
      endTransactionAfter(runner, result, end === 'commitTransaction'),
    );
  }
}

function countingOf(runner: QueryRunner): Counting | undefined {
  const counting = byDriver.get(runner.driver);
  return counting?.kit.isOn && !isExempt() ? counting : undefined;
}

/**
 * Once `step` has settled, stops counting the runner's transaction if the transaction is over. One that has
 * ended without a commit counts as failed.
 */
function endTransactionAfter(runner: QueryRunner, step: unknown, isCommit: boolean): unknown {
  const call = transactions.get(runner);
  if (!call) return step;
  return Promise.resolve(step).finally(() => {
    if (runner.isTransactionActive && !runner.isReleased) return;
    if (transactions.get(runner) === call) transactions.delete(runner);
    if (isCommit && !runner.isTransactionActive) call.subject.calls.leave(call);
    else call.subject.calls.fail(call);
  });
}
