// Declared work is protected at least as well as a bare call. These run real applications on the virtual clock,
// with the default times.
import { describe, expect, test } from '@jest/globals';
import { shutDownApiApp } from '../support/api-app.js';

const hook = (more = {}) => ({
  kind: 'onModuleDestroy',
  phase: 'close',
  priority: 0,
  ms: 0,
  ...more,
});
const DB = { injects: [], hook: hook() };
const SERVICE = { injects: [0] };
const WITH_HOOK = { injects: [0], hook: hook() };
const DECLARED = ['track', 'source', 'submit', 'execute', 'ownExecutor', 'event'];

/** P0 is a database, and works and steps are those of P1, unless they say otherwise. */
async function shutDown(providers, ...given) {
  const works = given.map(({ steps, ...work }) => ({
    provider: 1,
    afterMs: 0,
    ...work,
    steps: steps.map((step) => ({ provider: 1, swallows: true, ...step })),
  }));
  const { report, record } = await shutDownApiApp({ providers: [DB, ...providers], works });
  const isLost = ({ end, closed }) => !end || closed.includes(0);
  return {
    ...report,
    lost: record.pieces.filter(isLost).length,
    begun: record.pieces.length,
    record,
  };
}

describe.each(DECLARED)('with %s', (means) => {
  test.each([true, false])(
    "a loop's last turn is saved (its hook awaits the loop: %s)",
    async (awaitsLoops) => {
      const poller = { injects: [0], hook: hook({ awaitsLoops }) };
      const loop = { place: 'loop', gapMs: 700, lastTurn: true, steps: [{ means, ms: 300 }] };
      // Another provider injects the poller, as a controller does.
      const result = await shutDown([poller, { injects: [1] }], loop);
      expect(result).toMatchObject({ lost: 0, failed: false, clean: means !== 'event' });
    },
  );

  test('what a hook starts ends before the database closes', async () => {
    const work = { place: 'hook', steps: [{ means, ms: 4000 }] };
    expect(await shutDown([WITH_HOOK], work, work)).toMatchObject({
      lost: 0,
      begun: 2,
      clean: true,
    });
  });

  test.each(['loop', 'interval'])(
    'a busy %s that its hook stops holds Drain for 5 s',
    async (place) => {
      const result = await shutDown([WITH_HOOK], { place, steps: [{ means, ms: 300 }] });
      expect(result).toMatchObject({ lost: 0, failed: false, stopFirst: { providers: ['P1'] } });
      expect(result.durationMs).toBeLessThan(6000);
    },
  );

  test('work that no hook can stop holds Drain for as long as it comes', async () => {
    const steps = Array(12).fill({ means, ms: 1000 });
    const timers = steps.map((step, at) => ({ place: 'timer', afterMs: at * 900, steps: [step] }));
    const result = await shutDown(
      [SERVICE],
      { place: 'before', afterMs: 999, steps: [steps[0]] },
      { place: 'request', steps: [steps[0]] },
      ...timers,
    );
    expect(result).toMatchObject({ lost: 0, begun: 14, clean: true });
  });

  test("a chain of 12 s ends before its own provider's hook", async () => {
    const work = { place: 'request', steps: Array(12).fill({ means, ms: 1000 }) };
    expect(await shutDown([WITH_HOOK], work)).toMatchObject({ lost: 0, begun: 12, clean: true });
  });

  test('work that a timer begins after the close is named', async () => {
    const slow = { injects: [], hook: hook({ ms: 500 }) };
    const result = await shutDown([SERVICE, slow], {
      place: 'timer',
      afterMs: 100,
      steps: [{ means: means.replace(/submit|execute/, 'track'), ms: 50 }],
    });
    expect(result).toMatchObject({
      lost: 1,
      clean: false,
      failed: false,
      work: [{ cause: 'began-after-close' }],
    });
  });
});

test.each(['flush', 'close', 'final'])(
  'a call that a worker of phase %s does not await is saved',
  async (phase) => {
    const worker = {
      place: 'worker',
      phase,
      gapMs: 100,
      lastTurn: true,
      steps: [{ means: 'call', ms: 400 }],
    };
    const result = await shutDown([phase === 'final' ? { injects: [] } : SERVICE], worker);
    expect(result).toMatchObject({ lost: 0, clean: true });
    expect(result.durationMs).toBeLessThan(1000);
  },
);

test.each([1000, 7000])(
  'a saga whose first event takes %i ms, and whose last alone needs the database, is saved',
  async (ms) => {
    const steps = [{ ms }, ...Array(7).fill({ ms: 1000 }), { ms: 1000, provider: 2 }].map(
      (step) => ({ means: 'event', ...step }),
    );
    const result = await shutDown([{ injects: [] }, SERVICE], {
      place: 'before',
      afterMs: 100,
      steps,
    });
    expect(result).toMatchObject({ lost: 0, begun: 9, clean: true });
  },
);

test('the last tasks of a poller end before a database closes that uses the executor too', async () => {
  const ofDatabase = {
    place: 'before',
    provider: 0,
    steps: [{ means: 'execute', provider: 0, ms: 10 }],
  };
  const result = await shutDown([WITH_HOOK], ofDatabase, {
    place: 'interval',
    steps: [{ means: 'execute', ms: 300 }],
  });
  expect(result).toMatchObject({ lost: 0, failed: false });
});

test.each([
  [22_800, { lost: 0, clean: true }],
  [23_900, { failed: true, handedBack: [{ name: 'w0s0', count: 1 }], work: [] }],
])("a hook's task of %i ms gives %j", async (ms, expected) => {
  const work = { place: 'hook', steps: [{ means: 'ownExecutor', ms, isSaved: true }] };
  const result = await shutDown([WITH_HOOK], work);
  expect(result).toMatchObject(expected);
  const last = result.steps.findLast(({ name }) => /onAbandoned|onModuleDestroy/.test(name));
  expect(last).toMatchObject({ name: 'P0.onModuleDestroy', status: 'ok' });
});

test('a call that a worker leaves behind after Flush is named, if it may use the buffer', async () => {
  const buffer = { injects: [], hook: hook({ kind: 'PreDestroy', phase: 'flush' }) };
  const steps = [{ means: 'call', provider: 2, ms: 400 }];
  const worker = {
    place: 'worker',
    provider: 2,
    phase: 'close',
    gapMs: 100,
    lastTurn: true,
    steps,
  };
  const { work } = await shutDown([buffer, { injects: [1] }], worker);
  expect(work).toMatchObject([{ name: 'P2.w0s0', cause: 'began-after-close' }]);
});
