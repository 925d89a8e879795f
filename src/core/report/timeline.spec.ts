import { expect, test } from '@jest/globals';
import { stepOf } from '../../../test/support/engine-rig.js';
import { shutdownRig } from '../../../test/support/shutdown-rig.js';
import { Phase } from '../phase.js';
import { Entry } from '../../tracking/entry.js';

const rowsOf = ({ steps }) =>
  steps
    .filter(({ durationMs }) => durationMs > 0)
    .map(({ name, durationMs }) => `${name} ${durationMs}`);

test('the wait for a loop between two hooks is one step, however many hooks it holds back', async () => {
  const { clock, calls, providers, trigger } = shutdownRig();
  const pools = [{}, {}];
  const poller = { injects: pools };
  const end = calls.add(
    Object.assign(new Entry('Poller.run', { provider: poller }), { isLoop: true }),
  );
  const hookOf = (name, owner, run = () => {}) => ({
    hooks: [stepOf(name, { owner, isHook: true, run })],
  });
  providers.push(
    hookOf('Poller.stop', poller, () => void clock.after(2000, end)),
    hookOf('A.close', pools[0]),
    hookOf('B.close', pools[1]),
  );
  const report = await clock.run(trigger().run());
  expect(rowsOf(report)).toEqual([
    expect.stringMatching(/^running calls before [AB]\.close 20[0-2]0$/),
  ]);
  expect(report.steps.slice(-4).map(({ name }) => name)).toEqual([
    'Poller.stop',
    expect.stringMatching(/^running calls/),
    expect.stringMatching(/^[AB]\.close$/),
    expect.stringMatching(/^[AB]\.close$/),
  ]);
});

test.each([
  [49, 0, []],
  [50, 0, ['quiet 50']],
  [500, 451, ['loud 451']],
  [500, 450, ['loud 450', 'quiet 500']],
])(
  'a quiet step of %i ms beside one of %i ms gives the steps %j',
  async (quietMs, loudMs, rows) => {
    const { clock, run, trigger } = shutdownRig();
    run.steps.add(
      stepOf('quiet', { phase: Phase.Flush, quiet: true, run: () => clock.sleep(quietMs) }),
    );
    run.steps.add(stepOf('loud', { phase: Phase.Flush, run: () => clock.sleep(loudMs) }));
    expect(rowsOf(await clock.run(trigger().run()))).toEqual(rows);
  },
);
