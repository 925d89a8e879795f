import { types } from 'node:util';
import type { CallSubject, UndeclaredCalls } from '../calls/undeclared-entry.js';
import type { Call } from '../tracking/in-flight.js';
import { isExempt } from '../tracking/origin.js';
import { mapResult } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

/** Every query and transaction goes through one, whatever has built it. */
interface QueryRunner {
  readonly driver: object;
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
  query(...args: unknown[]): Promise<unknown>;
  startTransaction(...args: unknown[]): Promise<void>;
  commitTransaction(): Promise<void>;
  rollbackTransaction(): Promise<void>;
  /** The `DataSource` calls it too, as it closes. */
  release(): Promise<void>;
}

interface DataSource {
  /** A runner takes no connection until it is used. */
  readonly driver: { createQueryRunner(mode: 'master'): QueryRunner };
}

/** With MongoDB there is neither SQL nor such a runner. */
const isDataSource = (instance: object): boolean =>
  hasMethods(instance, ['createEntityManager', 'buildMetadatas']) &&
  peek(peek(instance, 'options'), 'type') !== 'mongodb';

/** How the work of one `DataSource` is counted. */
interface Counting extends CallSubject {
  readonly kit: Kit;
  readonly calls: UndeclaredCalls;
}

// The wrappers are on the runners' class, which all data sources share. A runner finds its own by its driver.
const byDriver = new WeakMap<object, Counting>();
const transactions = new WeakMap<QueryRunner, Call<Counting>>();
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
  // A request may make dozens of queries, so they are spared the layers of `kit.patch()`.
  mapResult(prototype, 'query', (runner, result) => {
    const counting = countingOf(runner);
    return counting ? counting.calls.watch('TypeORM query', result, counting, isFresh) : result;
  });
  mapResult(prototype, 'startTransaction', (runner, result) => {
    const counting = transactions.has(runner) ? undefined : countingOf(runner);
    if (counting) transactions.set(runner, counting.calls.enter('TypeORM transaction', counting));
    return follow(runner, result, false);
  });
  for (const end of ['commitTransaction', 'rollbackTransaction', 'release'] as const) {
    mapResult(prototype, end, (runner, result) =>
      follow(runner, result, end === 'commitTransaction'),
    );
  }
}

function countingOf(runner: QueryRunner): Counting | undefined {
  const counting = byDriver.get(runner.driver);
  return counting?.kit.isOn && !isExempt() ? counting : undefined;
}

/** Ends the runner's transaction if it is over once `step` has settled. */
function follow(runner: QueryRunner, step: unknown, isCommit: boolean): unknown {
  const call = transactions.get(runner);
  if (!call) return step;
  return Promise.resolve(step).finally(() => {
    if (runner.isTransactionActive && !runner.isReleased) return;
    if (transactions.get(runner) === call) transactions.delete(runner);
    if (isCommit && !runner.isTransactionActive) call.subject.calls.leave(call);
    else call.subject.calls.fail(call);
  });
}
