import { describe, expect, test } from '@jest/globals';
import { stepNamed } from '../../test/support/app-rig.js';
import { forever } from '../../test/support/deferred.js';
import { stepOf } from '../../test/support/engine-rig.js';
import { shutdownRig } from '../../test/support/shutdown-rig.js';
import { Phase, PHASES } from './phase.js';
import { failuresOf } from './report/verdict.js';
import { InFlight } from '../tracking/in-flight.js';

const sourceOf = (name, more = {}) => ({
  name,
  phase: Phase.Announce,
  work: new InFlight(),
  ...more,
});
const hookOf = (name, more = {}) => stepOf(name, { isHook: true, ...more });
const failedNames = (report) => failuresOf(report).map(({ name }) => name);

test('each phase begins with its signal and the stop of its sources, and leaves no timer', async () => {
  const { clock, run, trigger } = shutdownRig();
  const seen = [];
  run.events.subscribe(
    ({ type, phase }) => /^(begin|phase-begin|end)/.test(type) && seen.push(phase ?? type),
  );
  for (const moment of ['trigger', ...PHASES]) {
    run.signals.of(moment).onabort = () => seen.push(`signal ${moment}`);
  }
  for (const phase of PHASES) {
    run.sources.add(sourceOf(phase, { phase, owner: {}, stop: () => seen.push(`stop ${phase}`) }));
  }
  await clock.run(trigger().run());
  expect(seen).toEqual([
    'signal trigger',
    'begin',
    ...PHASES.flatMap((phase) => [`signal ${phase}`, `stop ${phase}`, phase]),
    'end',
  ]);
  expect(clock.timers.size).toBe(0);
});

test.each([
  ['deploy', 'signal', true, 5000],
  ['deploy', 'signal', false, 0],
  ['deploy', 'idle', true, 0],
  ['crash', 'crash', true, 0],
  ['developer', 'signal', true, 0],
  ['test', 'close', true, 0],
])(
  'in a %s by %s (ready: %s), listeners close after %i ms',
  async (occasion, kind, isReady, ms) => {
    const { clock, run, trigger } = shutdownRig({ readinessDelay: 5000 });
    const seen = {};
    const note = (name) => () => void (seen[name] = clock.now());
    run.sources.add(
      sourceOf('http', { phase: Phase.Intake, announce: note('announce'), stop: note('stop') }),
    );
    run.isReady = isReady;
    await clock.run(trigger(occasion, { kind }).run());
    expect(seen).toEqual(ms > 0 ? { announce: 0, stop: ms } : { stop: 0 });
  },
);

describe("a test's close()", () => {
  async function closeWith(more, workMs, occasion = 'test') {
    const { clock, run, trigger } = shutdownRig();
    for (const phase of [Phase.Announce, Phase.Drain]) {
      const source = sourceOf(phase, { phase, ...more });
      clock.after(workMs, source.work.begin('job'));
      run.sources.add(source);
    }
    return clock.run(trigger(occasion).run());
  }

  test.each([
    // A wait ends with the first poll that finds nothing new.
    [1999, 2019, []],
    [2001, 2010, ['announce', 'drain']],
  ])(
    'waits for a discovered job of %i ms for %i ms, in all phases together',
    async (ms, took, failures) => {
      const report = await closeWith({ isDiscovered: true }, ms);
      expect([report.durationMs, failedNames(report)]).toEqual([took, failures]);
    },
  );

  test('waits no longer for a stop() of such a source', async () => {
    expect((await closeWith({ isDiscovered: true, stop: forever }, 0)).durationMs).toBe(2000);
  });

  test.each([
    ['the work that the user has declared', {}, 'test'],
    ['discovered work, in any other shutdown', { isDiscovered: true }, 'developer'],
  ])('sets no such limit for %s', async (_, more, occasion) => {
    expect(await closeWith(more, 9000, occasion)).toMatchObject({ clean: true, durationMs: 9020 });
  });
});

test.each([true, false])(
  'a hook that blocks past the deadline is the one that is named (at once: %s)',
  async (isAtOnce) => {
    const { clock, run, trigger } = shutdownRig();
    const block = () => void (clock.time += 30_000);
    const blocks = isAtOnce ? block : () => clock.sleep(1).then(block);
    run.steps.add(hookOf('beside', { phase: Phase.Flush, run: async () => {} }));
    run.steps.add(hookOf('blocks', { phase: Phase.Flush, run: blocks }));
    run.steps.add(hookOf('database'));
    const report = await clock.run(trigger().run());
    expect([failedNames(report), stepNamed(report, 'database').status]).toEqual([['blocks'], 'ok']);
  },
);

describe('hooks that hang', () => {
  async function shutDownWith(hung, healthy) {
    const { clock, app, run, trigger } = shutdownRig();
    const errors = [];
    app.log.failure = (message) => errors.push(message);
    const hang = () => new Promise(() => {});
    hung.forEach((priority, index) =>
      run.steps.add(hookOf(`queue ${index}`, { priority, run: hang })),
    );
    healthy.forEach((ms, index) =>
      run.steps.add(
        hookOf(`healthy ${index}`, { priority: -1 - index, run: () => clock.sleep(ms) }),
      ),
    );
    const report = await clock.run(trigger().run());
    expect(report.durationMs).toBeLessThanOrEqual(25_000);
    expect(failedNames(report)).toEqual(hung.map((_, index) => `queue ${index}`));
    return { report, errors };
  }

  test.each([2, 12, 40])(
    'one after another, %i of them, leave a healthy one its time',
    async (count) => {
      const priorities = Array.from({ length: count }, (_, index) => count - index);
      const { errors } = await shutDownWith(priorities, [700]);
      expect(errors).toHaveLength(count);
    },
  );

  test.each([
    [500, true],
    [540, false],
  ])(
    'side by side count as one: after them a hook of %i ms holds the next back: %s',
    async (ms, holds) => {
      const { report } = await shutDownWith(Array(12).fill(1), [ms, 10]);
      const [first, second] = [0, 1].map((index) => stepNamed(report, `healthy ${index}`));
      expect(second.startMs >= first.startMs + ms - 1).toBe(holds);
    },
  );
});

describe('a provider that throws when its hooks are looked for', () => {
  function rigWithOne() {
    const rig = shutdownRig();
    const broken = Object.defineProperty({ token: 'Broken' }, 'hooks', {
      get: () => JSON.parse('{'),
    });
    rig.providers.push(broken, { token: 'Db', hooks: [hookOf('Db.close')] });
    return rig;
  }

  test('fails a step of its name, and the others run', async () => {
    const { clock, trigger } = rigWithOne();
    const report = await clock.run(trigger().run());
    expect([failedNames(report), stepNamed(report, 'Db.close').status]).toEqual([['Broken'], 'ok']);
  });

  test('fails a plan, which tells no subscriber of a shutdown', () => {
    const { run, trigger } = rigWithOne();
    const events = [];
    run.events.subscribe((event) => events.push(event));
    expect(() => trigger().plan()).toThrow('JSON');
    expect(events).toEqual([]);
  });
});
