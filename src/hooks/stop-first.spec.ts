import { describe, expect, test } from '@jest/globals';
import { stepNamed } from '../../test/support/app-rig.js';
import { forever } from '../../test/support/deferred.js';
import { stepOf } from '../../test/support/engine-rig.js';
import { shutdownRig } from '../../test/support/shutdown-rig.js';
import { Phase } from '../core/phase.js';
import { failuresOf } from '../core/report/verdict.js';

/** A poller that injects `jobs`, which injects a database. Both have a hook. */
function pollerRig() {
  const rig = shutdownRig();
  const database = {};
  const jobs = { injects: [database] };
  const addHook = (name, owner, run, more = {}) =>
    rig.providers.push({ hooks: [stepOf(name, { isHook: true, owner, run, ...more })] });
  const shutDown = () => rig.clock.run(rig.trigger().run());
  return { ...rig, database, poller: { injects: [jobs] }, addHook, shutDown };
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
    [18_700, 18_700, []],
    [22_900, 18_750, ['Poller (stopFirst)']],
  ])(
    'may take %i ms, holds the later phases for %i, and then %j is named',
    async (ms, flushAt, failed) => {
      expect(await shutDownWith((clock) => clock.sleep(ms))).toEqual({
        failed,
        flushAt,
        closeAt: ms,
      });
    },
  );

  test.each([
    [
      'outlasts the time of Close',
      (clock) => clock.sleep(22_950),
      ['Poller (stopFirst)', 'Poller'],
    ],
    ['never ends', forever, ['Poller (stopFirst)', 'Poller']],
    ['throws', () => JSON.parse('{'), ['Poller']],
  ])('fails if it %s, and the rest still runs', async (_, run, failed) => {
    expect(await shutDownWith(run)).toMatchObject({
      failed,
      closeAt: expect.any(Number),
    });
  });
});
