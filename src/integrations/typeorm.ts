import { types } from 'node:util';
import type { PackageWork } from '../calls/package-calls.js';
import type { Call } from '../tracking/in-flight.js';
import { isExempt } from '../tracking/origin.js';
import { hasMethods, peek } from '../util/shape.js';
import { defineIntegration } from './integration.js';
import type { Members } from './members.js';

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

const DATA_SOURCE: Members<DataSource> = { driver: { createQueryRunner: 'function' } };
const RUNNER: Members<QueryRunner> = {
  driver: {},
  isTransactionActive: 'boolean',
  isReleased: 'boolean',
  query: 'function',
  startTransaction: 'function',
  commitTransaction: 'function',
  rollbackTransaction: 'function',
  release: 'function',
};

/** With MongoDB there is neither SQL nor such a runner. */
const isDataSource = (instance: object): boolean =>
  hasMethods(instance, ['createEntityManager', 'buildMetadatas']) &&
  peek(peek(instance, 'options'), 'type') !== 'mongodb';

/** Queries and transactions count as running calls of the provider that has the `DataSource`. */
export const typeorm = defineIntegration({
  option: 'typeorm',
  package: 'typeorm',
  versions: '0.3 to 1.1',
  setUp(kit) {
    const { undeclared } = kit.host;
    /** The patches are on the runners' class, which the data sources of other applications share. */
    const ofDrivers = new WeakMap<object, PackageWork>();
    const transactions = new WeakMap<QueryRunner, Call>();
    const workOf = (runner: QueryRunner): PackageWork | undefined =>
      isExempt() ? undefined : ofDrivers.get(runner.driver);

    /** Ends the runner's transaction if it is over once `step` has settled. */
    function follow(runner: QueryRunner, step: Promise<void>, isCommit = false): Promise<void> {
      const call = transactions.get(runner);
      if (!call) return step;
      return step.finally(() => {
        if (runner.isTransactionActive && !runner.isReleased) return;
        if (transactions.get(runner) === call) transactions.delete(runner);
        if (isCommit && !runner.isTransactionActive) undeclared.leave(call);
        else undeclared.fail(call);
      });
    }

    kit.onHeld<DataSource>(isDataSource, DATA_SOURCE, ({ driver }, _, provider) => {
      const runner = driver.createQueryRunner('master');
      kit.require(runner, RUNNER);
      const prototype: QueryRunner = Object.getPrototypeOf(runner);
      const isFresh = types.isAsyncFunction(prototype.query);

      kit.patch(prototype, 'query', (proceed, args, self) => {
        const work = workOf(self);
        const result = proceed(...args);
        return work ? undeclared.watch('TypeORM query', result, work, isFresh) : result;
      });
      kit.patch(prototype, 'startTransaction', (proceed, args, self) => {
        const work = workOf(self);
        if (work && !transactions.has(self)) {
          transactions.set(self, undeclared.enter('TypeORM transaction', work));
        }
        return follow(self, proceed(...args));
      });
      for (const end of ['commitTransaction', 'rollbackTransaction', 'release'] as const) {
        kit.patch(prototype, end, (proceed, _args, self) =>
          follow(self, proceed(), end === 'commitTransaction'),
        );
      }
      ofDrivers.set(driver, { kind: 'call', provider });
    });
  },
});
