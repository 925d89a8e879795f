import { describe, expect, test } from '@jest/globals';
import { stepNamed } from '../../test/support/app-rig.js';
import { forever } from '../../test/support/deferred.js';
import { stepOf } from '../../test/support/engine-rig.js';
import { shutdownRig } from '../../test/support/shutdown-rig.js';
import { Phase } from '../engine/phase.js';
import { failuresOf } from '../engine/verdict.js';
import { UndeclaredEntry } from '../tracking/undeclared-entry.js';

/** A poller that injects `jobs`, which injects a database. Both have a hook. */
function pollerRig() {
  const rig = shutdownRig();
  const database = {};
  const jobs = { injects: [database] };
  const addHook = (name, owner, run, more = { stopFirstName: name }) =>
    rig.providers.push({ hooks: [stepOf(name, { isHook: true, owner, run, ...more })] });
  const call = (until) => {
    const entry = Object.assign(new UndeclaredEntry('Jobs.run', jobs), { since: rig.clock.now() });
    void until.then(rig.calls.add(entry));
  };
  const shutDown = () => rig.clock.run(rig.trigger().run());
  return { ...rig, database, poller: { injects: [jobs] }, addHook, call, shutDown };
}

describe('a hook that starts first', () => {
  async function shutDownWith(run) {
    const { clock, addHook, poller, database, shutDown } = pollerRig();
    const starts = [];
    addHook('Poller', poller, () => (starts.push(clock.now()), run(clock)), {
      stopsIn: Phase.Announce,
    });
    addHook('Database', database, () => {});
    addHook('Flush', {}, () => {}, { phase: Phase.Flush });
    const report = await shutDown();
    expect(starts).toEqual([0]);
    const [flushAt, closeAt] = ['Flush', 'Database'].map((name) => stepNamed(report, name).startMs);
    return { failed: failuresOf(report).map(({ name }) => name), flushAt, closeAt };
  }

  test.each([
    [5000, 5000],
    [22_900, 18_750],
  ])('may take %i ms, and holds the later phases for %i', async (ms, flushAt) => {
    expect(await shutDownWith((clock) => clock.sleep(ms))).toEqual({
      failed: [],
      flushAt,
      closeAt: ms,
    });
  });

  test.each([
    ['outlasts the time of Close', (clock) => clock.sleep(22_950)],
    ['never ends', forever],
    ['throws', () => JSON.parse('{')],
  ])('is named once if it %s, and the rest still runs', async (_, run) => {
    expect(await shutDownWith(run)).toMatchObject({
      failed: ['Poller'],
      closeAt: expect.any(Number),
    });
  });
});

describe('the log suggests stopFirst', () => {
  async function suggested({ shutDown, warnings }) {
    await shutDown();
    return warnings.flatMap((line) => /stopFirst: \[(\w+)\]/.exec(line)?.[1] ?? []);
  }

  /** Calls of 100 ms that overlap, until the result is called. */
  function keepCalling({ clock, call }) {
    let cancel;
    const next = () => (call(clock.sleep(100)), (cancel = clock.after(50, next)));
    next();
    return () => cancel();
  }

  test('for the hook that ends the calls, and for no other', async () => {
    const rig = pollerRig();
    rig.addHook('Poller', rig.poller, keepCalling(rig));
    rig.addHook('Cache', {}, () => {});
    rig.addHook('Database', rig.database, () => rig.clock.sleep(3000));
    expect(await suggested(rig)).toEqual(['Poller']);
  });

  test('not if the calls go on after it', async () => {
    const rig = pollerRig();
    keepCalling(rig);
    rig.addHook('Poller', rig.poller, () => {});
    expect(await suggested(rig)).toEqual([]);
  });

  test.each([
    [2000, 1000, ['Consumer']],
    [1980, 1000, []],
    [2000, 990, []],
  ])(
    'after a wait of %i ms, for a hook that takes %i ms beside calls: %j',
    async (held, ms, names) => {
      const rig = pollerRig();
      rig.call(rig.clock.sleep(held));
      // It need not inject what it calls.
      rig.addHook('Consumer', {}, () => rig.clock.sleep(ms));
      rig.clock.after(held + 500, () => rig.call(rig.clock.sleep(100)));
      expect(await suggested(rig)).toEqual(names);
    },
  );

  test('not for a slow hook that follows a slow call', async () => {
    const rig = pollerRig();
    rig.call(rig.clock.sleep(5000));
    rig.addHook('Poller', rig.poller, () => rig.clock.sleep(3000));
    expect(await suggested(rig)).toEqual([]);
  });
});
