import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import {
  assertNoIdleWait,
  assertNothingLostInSilence,
  assertPlanIsKept,
  randomApps,
  SEED,
} from '../../test/support/random-apps.js';
import { DEFAULT_LIMITS } from '../../test/support/shutdown-rig.js';
import { shutDownVirtually } from '../../test/support/virtual-shutdown.js';

const CASES = Number(process.env.CASES ?? (process.env.LONG === '1' ? 20_000 : 500));
/** A time that no user would notice. */
const MOMENT_MS = 100;

test(`${CASES} random applications keep their plan, lose no work that fits, and get a true verdict`, async () => {
  const holds = fc.asyncProperty(randomApps(true), async (description) => {
    const result = await shutDownVirtually(description);
    assertPlanIsKept(description, result, DEFAULT_LIMITS);
    assertNothingLostInSilence(description, result, DEFAULT_LIMITS, MOMENT_MS);
    assertNoIdleWait(description, result, MOMENT_MS);
  });
  await fc.assert(holds, { seed: SEED, numRuns: CASES, includeErrorInReport: true });
}, 3_600_000);

const DB = { injects: [], hook: { ms: 100 } };
const SERVICE = { injects: [0] };
const WITH_HOOK = { injects: [0], hook: { ms: 0 } };

/** P0 is a database, and the works are those of P1, unless they say otherwise. */
async function shutDown(providers, works, { occasion, ...more } = {}) {
  const all = works.map((work) => ({ provider: 1, swallows: true, ...work }));
  const description = { providers: [DB, ...providers], works: all, ...more };
  const { report, record } = await shutDownVirtually(description, occasion);
  const since = (moment) => moment && moment.at - record.trigger.at;
  return {
    verdict: report.clean ? 'clean' : report.failed ? 'failed' : 'in doubt',
    named: report.work.map(({ cause, name }) => `${cause} ${name}`).sort(),
    stopFirst: report.stopFirst,
    finished: record.finished.length,
    durationMs: report.durationMs,
    /** When each provider's hook began. */
    closedAt: description.providers.map((_, index) =>
      since(record.hooks.find(({ provider }) => provider === index)?.begin),
    ),
    endOf: (name) => since(record.calls.findLast((call) => call.name === name).end),
  };
}

const LOOP = { kind: 'loop', ms: 200, atStartUp: true, stoppedBy: 1 };

/** A wait ends with the first look that finds all quiet, so up to two looks after its work. */
const soonAfter = (ms) => expect.closeTo(ms + 10, -Math.log10(21));

describe('1. Drain', () => {
  test('waits for a call of a provider that also has a loop', async () => {
    const works = [
      { ...LOOP, delegates: true, gapMs: 1000 },
      { kind: 'call', ms: 10_000 },
    ];
    expect(await shutDown([WITH_HOOK], works)).toMatchObject({
      verdict: 'clean',
      closedAt: { 1: soonAfter(10_000) },
    });
  });

  test.each([
    [4990, 'clean', 8990],
    [5010, 'in doubt', 6000],
  ])('takes a call that begins after %i ms for %s', async (afterMs, verdict, ownHookAt) => {
    const works = [
      { kind: 'delayed', afterMs: 5, ms: 5995 },
      { kind: 'call', ms: 100 },
      { kind: 'delayed', afterMs, ms: 4000 },
    ];
    expect(await shutDown([WITH_HOOK], works)).toMatchObject({
      verdict,
      closedAt: [soonAfter(afterMs + 4000), soonAfter(ownHookAt)],
    });
  });

  test('takes no call for late that a call from before the trigger may have caused', async () => {
    const works = [
      { kind: 'call', ms: 6000 },
      { kind: 'delayed', afterMs: 5990, ms: 4000 },
    ];
    expect((await shutDown([WITH_HOOK], works)).verdict).toBe('clean');
  });

  test.each([
    ['has no hook', { injects: [] }, 'clean', 12_000],
    ['has a hook', { injects: [], hook: { ms: 0 } }, 'in doubt', 5100],
  ])('treats a call that causes itself, if its provider %s', async (_, provider, verdict, ms) => {
    const result = await shutDown([provider], [{ kind: 'pages', ms: 100, count: 120 }]);
    expect(result).toMatchObject({ verdict, closedAt: { 0: soonAfter(ms) } });
  });

  test('takes a call that causes itself for a poller if a provider that injects its own has a hook', async () => {
    const manager = { injects: [1], hook: { ms: 0 } };
    const result = await shutDown([SERVICE, manager], [{ kind: 'pages', ms: 100, count: 120 }]);
    expect(result.closedAt[2]).toEqual(soonAfter(5100));
  });

  test('counts its 5 s from the end of the declared work', async () => {
    const works = [{ kind: 'delayed', afterMs: 7900, ms: 3000 }];
    expect((await shutDown([WITH_HOOK], works, { requestMs: 8000 })).verdict).toBe('clean');
  });

  test('leaves a consumer that we do not know to its hook, and its last call ends before the database closes', async () => {
    const result = await shutDown([WITH_HOOK], [{ kind: 'consumer', ms: 600, stoppedBy: 1 }]);
    expect(result).toMatchObject({
      verdict: 'in doubt',
      closedAt: [soonAfter(6000), soonAfter(5400)],
    });
  });

  test.each([
    ['a loop that began after the start-up', { ...LOOP, atStartUp: false, ageMs: 5000 }],
    ['a call that only a hook can end', { kind: 'batch', stoppedBy: 1 }],
  ])('is held to its end by %s, which is no failure', async (_, work) => {
    expect(await shutDown([WITH_HOOK], [work])).toMatchObject({
      verdict: 'in doubt',
      closedAt: { 1: 18_750 },
      stopFirst: { providers: ['P1'], savesMs: 18_750 },
    });
  });
});

describe('2. A provider', () => {
  test.each([
    [21_600, 'clean', []],
    [21_700, 'failed', ['work-cut P1.run0']],
  ])('that a call of %i ms needs closes %s', async (ms, verdict, named) => {
    expect(await shutDown([SERVICE], [{ kind: 'call', ms }])).toMatchObject({ verdict, named });
  });

  test('waits for a call that begins during Close', async () => {
    const slow = { injects: [0], hook: { ms: 6000 } };
    const result = await shutDown([SERVICE, slow], [{ kind: 'delayed', afterMs: 5900, ms: 7000 }]);
    expect(result).toMatchObject({ verdict: 'clean', closedAt: { 0: soonAfter(12_900) } });
  });

  test('is not held back by a late call that does not need it', async () => {
    const result = await shutDown([{ injects: [] }], [{ kind: 'series', ms: 100, count: 120 }]);
    expect(result).toMatchObject({
      verdict: 'clean',
      finished: 1,
      closedAt: { 0: soonAfter(5100) },
    });
  });

  test('that has closed puts a call which begins afterwards in doubt', async () => {
    const result = await shutDown([SERVICE], [{ kind: 'delayed', afterMs: 50, ms: 500 }]);
    expect(result).toMatchObject({ verdict: 'in doubt', named: ['began-after-close P1.run0'] });
  });

  test('whose hook started first has closed nothing while that hook drains', async () => {
    const queue = { injects: [0], hook: { kind: 'stopFirst', ms: 20_000 } };
    const works = [{ kind: 'delayed', provider: 2, afterMs: 19_000, ms: 50 }];
    expect((await shutDown([queue, { injects: [1] }], works)).named).toEqual([]);
  });

  test.each([
    ['another module', [1]],
    ['its own', [1, 2]],
  ])('that the class of %s closes stays open for a backlog', async (_, members) => {
    const [pool, service, module] = [{ injects: [] }, { injects: [1] }, { ...DB, members }];
    const works = [{ kind: 'pages', provider: 2, ms: 100, count: 120 }];
    expect(await shutDown([pool, service, module], works)).toMatchObject({
      verdict: 'clean',
      closedAt: { 3: soonAfter(12_000) },
    });
  });

  test('keeps its place in the plan, whatever is running', async () => {
    // The writer flushes to the pool, which it does not inject, and Nest destroys it first.
    const [pool, writer] = [2, 1].map((rank) => ({ injects: [], hook: { ms: 50, rank } }));
    const poller = { injects: [2], hook: { ms: 0 } };
    const works = [{ ...LOOP, provider: 3, stoppedBy: 3 }];
    const { closedAt } = await shutDown([pool, writer, poller], works);
    expect(closedAt[1]).toBe(closedAt[2] + 50);
  });
});

describe.each([
  ['pages', { kind: 'pages' }],
  ['calls in series', { kind: 'series' }],
  ['calls with gaps', { kind: 'series', gapMs: 9 }],
])('a chain of %s', (_, chain) => {
  test('that fits into 5 s ends before any hook', async () => {
    const result = await shutDown([WITH_HOOK], [{ ...chain, ms: 50, count: 80 }]);
    expect(result).toMatchObject({ verdict: 'clean', finished: 1 });
  });

  test('that needs 12 s ends before the database closes, also beside a loop that cannot reach it', async () => {
    const works = [
      { ...chain, ms: 100, count: 120 },
      { ...LOOP, provider: 2, stoppedBy: null },
    ];
    expect(await shutDown([SERVICE, SERVICE], works)).toMatchObject({
      finished: 1,
      named: ['unstopped-loop P2.loop1'],
    });
  });

  test.each([
    ['a close', SERVICE],
    ['the exit', { injects: [] }],
  ])(
    'with no end is cut by %s, wherever that falls, though it swallows its error',
    async (_, provider) => {
      for (let ms = 1; ms < 40; ms += 3) {
        const result = await shutDown([provider], [{ ...chain, ms, count: 100_000 }], {
          occasion: 'crash',
        });
        expect(result).toMatchObject({ verdict: 'failed', named: ['work-cut P1.run0'] });
      }
    },
  );
});

test('a pause of more than two looks ends a chain', async () => {
  const chain = { kind: 'series', ms: 50, count: 5, gapMs: 21 };
  expect(await shutDown([SERVICE], [chain])).toMatchObject({
    closedAt: { 0: soonAfter(50) },
    finished: 0,
  });
});

describe('3. A loop', () => {
  test.each([
    [2890, 'clean', 2890],
    [2990, 'in doubt', 2900],
  ])('whose round needs %i ms after its hook is %s', async (ms, verdict, closedAt) => {
    expect(await shutDown([WITH_HOOK], [{ ...LOOP, ms }])).toMatchObject({
      verdict,
      closedAt: [soonAfter(closedAt), 0],
    });
  });

  test('that nothing stops is awaited once, with the late calls that it may have made', async () => {
    const works = [{ ...LOOP, stoppedBy: null, delegates: true }];
    const result = await shutDown([SERVICE], works, { requestMs: 250 });
    expect(result).toMatchObject({
      verdict: 'in doubt',
      named: ['unstopped-loop P1.loop0', 'unstopped-loop P1.run0'],
      closedAt: { 0: soonAfter(5400 + 2900) },
    });
  });

  test('that has ended leaves the late calls of its provider their time', async () => {
    const works = [LOOP, { kind: 'pages', ms: 100, count: 120 }];
    expect((await shutDown([WITH_HOOK], works)).finished).toBe(1);
  });

  test('is not taken to have made a call that a hook has started', async () => {
    const works = [
      { ...LOOP, stoppedBy: null },
      { kind: 'call', ms: 6000 },
      { kind: 'ofHook', ms: 5000 },
    ];
    expect((await shutDown([WITH_HOOK], works)).named).toEqual(['unstopped-loop P1.loop0']);
  });

  test('does not take the blame for a call of its provider that hangs', async () => {
    const { named } = await shutDown([SERVICE], [{ ...LOOP, stoppedBy: null }, { kind: 'hung' }]);
    expect(named).toEqual(['unstopped-loop P1.loop0', 'work-cut P1.run1']);
  });

  test.each([
    ['deploy', 2900],
    ['developer', 1900],
    ['test', 80],
  ])('is awaited beside all others: for a %s they add %i ms', async (occasion, ms) => {
    const loops = [1, 2, 2].map((provider) => ({ ...LOOP, provider, ms: 60_000, stoppedBy: null }));
    const { closedAt, durationMs } = await shutDown([SERVICE, SERVICE], loops, { occasion });
    expect([closedAt[0], durationMs]).toEqual([ms, ms + DB.hook.ms]);
  });

  test('that a later hook stops is awaited again after that hook', async () => {
    const late = { injects: [0], hook: { ms: 0, kind: 'onApplicationShutdown' } };
    const result = await shutDown([late], [{ ...LOOP, ms: 4000 }]);
    expect(result.endOf('P1.loop0')).toBe(4000);
  });

  test.each([
    ['onModuleDestroy', ['ran-beside-hook P2.loop0']],
    ['stopFirst', []],
    ['Drain', []],
  ])('that adds to a buffer, and is stopped by %s, names %j', async (kind, named) => {
    const buffer = { injects: [0], hook: { kind: 'Flush', ms: 10 } };
    const poller = { injects: [1], hook: { kind, ms: 0 } };
    const works = [{ ...LOOP, provider: 2, stoppedBy: 2 }];
    expect((await shutDown([buffer, poller], works)).named).toEqual(named);
  });

  test.each([
    [10, 'in doubt'],
    [300, 'clean'],
  ])('that its own Flush hook of %i ms stops is %s', async (ms, verdict) => {
    const poller = { injects: [0], hook: { kind: 'Flush', ms } };
    expect((await shutDown([poller], [LOOP])).verdict).toBe(verdict);
  });
});

describe('3. A call that is older than timeout', () => {
  const BUFFER = { injects: [], hook: { kind: 'Flush', ms: 0 } };

  test.each([
    [24_990, 'clean', soonAfter(10_000)],
    [25_010, 'in doubt', 0],
  ])('of %i ms is %s, and keeps its time', async (ageMs, verdict, ownHookAt) => {
    const call = { kind: 'call', ms: ageMs + 10_000, ageMs };
    expect(await shutDown([WITH_HOOK], [call])).toMatchObject({
      verdict,
      closedAt: [soonAfter(10_000), ownHookAt],
      stopFirst: undefined,
    });
  });

  test.each([
    ['has no hook', [SERVICE, BUFFER]],
    [
      'injects a buffer',
      [
        { injects: [], hook: BUFFER.hook },
        { ...WITH_HOOK, injects: [0, 1] },
      ],
      2,
    ],
  ])('holds Drain if its provider %s', async (_, providers, provider = 1) => {
    const call = { kind: 'call', provider, ms: 70_000, ageMs: 60_000 };
    expect(await shutDown(providers, [call])).toMatchObject({
      verdict: 'clean',
      closedAt: { [3 - provider]: soonAfter(10_000) },
    });
  });

  test.each([false, true])(
    'ends as soon as a loop from the start-up does (it delegates: %s)',
    async (delegates) => {
      const loop = await shutDown([WITH_HOOK], [{ ...LOOP, delegates }], { requestMs: 250 });
      const old = await shutDown(
        [WITH_HOOK],
        [{ ...LOOP, delegates, atStartUp: false, ageMs: 60_000 }],
      );
      expect(old).toMatchObject({ verdict: 'in doubt', stopFirst: { providers: ['P1'] } });
      expect(old.durationMs).toBeLessThanOrEqual(loop.durationMs + LOOP.ms);
    },
  );
});

describe('4. When the time is up', () => {
  const BATCH = { kind: 'batch', stoppedBy: 1 };
  const HUNG_QUERY = { kind: 'hung', provider: 0 };
  /** It began before the trigger, and its round in hand needs `ms` more when the time is up. */
  const exportOf = (ms) => ({ kind: 'loop', ms: 18_750 + ms, stoppedBy: 1, swallows: false });

  test('a hook does not wait for the callers of the call that it ends', async () => {
    const works = [BATCH, { ...BATCH, provider: 2 }];
    expect(await shutDown([WITH_HOOK, { injects: [1] }], works)).toMatchObject({
      verdict: 'in doubt',
      closedAt: { 1: 18_750 },
    });
  });

  test.each([
    [2880, 'in doubt', ['P1']],
    [2990, 'failed', undefined],
  ])(
    'work that needs %i ms to react is %s, and Flush waits for it',
    async (ms, verdict, providers) => {
      const buffer = { injects: [0], hook: { kind: 'Flush', ms: 0 } };
      const result = await shutDown([WITH_HOOK, buffer], [exportOf(ms)]);
      expect([result.verdict, result.stopFirst?.providers]).toEqual([verdict, providers]);
      expect(result.closedAt[2]).toEqual(soonAfter(18_750 + Math.min(ms, 2900)));
    },
  );

  test.each([
    [13_700, true],
    [13_800, false],
  ])('a call that began at %i ms is long enough for a turn: %s', async (afterMs, hasTurn) => {
    const works = [{ kind: 'delayed', afterMs, ms: 6000 }];
    const { closedAt } = await shutDown([WITH_HOOK], works, { requestMs: 19_000 });
    expect(closedAt[1] === 18_750).toBe(hasTurn);
  });

  test('a loop from the start-up gives its provider no turn', async () => {
    const { closedAt } = await shutDown([WITH_HOOK], [LOOP], { requestMs: 19_000 });
    expect(closedAt[1]).toBeGreaterThanOrEqual(19_000);
  });

  test('a hook waits for a young call of a provider that injects it', async () => {
    const works = [HUNG_QUERY, { kind: 'delayed', afterMs: 18_700, ms: 500 }];
    expect(await shutDown([SERVICE], works)).toMatchObject({
      closedAt: { 0: soonAfter(19_200) },
      named: ['work-cut P0.run0'],
    });
  });

  test.each([
    [1400, ['ran-beside-hook P1.loop1', 'work-cut P0.run0']],
    [1500, ['work-cut P0.run0', 'work-cut P1.loop1']],
  ])('work that needs %i ms to react beside a query that hangs names %j', async (ms, named) => {
    expect((await shutDown([WITH_HOOK], [HUNG_QUERY, exportOf(ms)])).named).toEqual(named);
  });

  test('a hook that another has held back has its turn half-way, before its work is cut', async () => {
    const works = [BATCH, { ...BATCH, provider: 2 }];
    const providers = [WITH_HOOK, { injects: [1], hook: { ms: 0 } }];
    expect(await shutDown(providers, works, { requestMs: 20_500 })).toMatchObject({
      verdict: 'in doubt',
      closedAt: { 1: soonAfter(20_200), 2: 18_750 },
    });
  });

  test('a call that its hook fails is cut, and gets no advice', async () => {
    const works = [HUNG_QUERY, { kind: 'call', ms: 19_000, swallows: false }];
    expect(await shutDown([SERVICE], works)).toMatchObject({
      named: ['work-cut P0.run0', 'work-cut P1.run1'],
      stopFirst: undefined,
    });
  });
});

describe('5. An outbound request', () => {
  const POST = { kind: 'request', method: 'POST', streamMs: 0 };

  test.each([
    ['a write that is answered in time', { ms: 4990 }, 4990, []],
    ['a write that is answered later', { ms: 5050 }, 5000, ['ran-beside-hook POST host0']],
    ['a write that is never answered', { ms: 60_000 }, 5000, ['work-cut POST host0']],
    ['an answer that streams', { ms: 1000, streamMs: 15_000 }, 16_000, []],
    ['a poll since the start-up', { ms: 60_000, atStartUp: true }, 0, ['open-request POST host0']],
    ['a read', { method: 'GET', ms: 200 }, 0, ['open-request GET host0']],
  ])('%s: %j holds the database for %i ms', async (_, request, ms, named) => {
    expect(await shutDown([], [{ ...POST, provider: 0, ...request }])).toMatchObject({
      closedAt: [soonAfter(ms)],
      durationMs: soonAfter(ms + DB.hook.ms),
      named,
    });
  });

  test('that is sent during Drain has its own 5 s', async () => {
    const works = [
      { kind: 'call', ms: 4500 },
      { ...POST, afterMs: 4000, ms: 4900 },
    ];
    expect(await shutDown([SERVICE], works)).toMatchObject({
      verdict: 'clean',
      closedAt: { 0: soonAfter(8900) },
    });
  });

  test('that may be the long poll of a loop is no failure', async () => {
    const works = [
      { ...LOOP, stoppedBy: null },
      { ...POST, ms: 60_000 },
    ];
    expect((await shutDown([{ injects: [] }], works)).verdict).toBe('in doubt');
  });
});

test.each([
  ['crash', 5000],
  ['developer', 1900],
  ['test', 1900],
])('after a %s calls get %i ms', async (occasion, ms) => {
  const fits = await shutDown([SERVICE], [{ kind: 'call', ms: ms - 20 }], { occasion });
  const hangs = await shutDown([SERVICE], [{ kind: 'hung' }], { occasion });
  expect([fits.verdict, hangs.verdict, hangs.closedAt[0]]).toEqual(['clean', 'failed', ms]);
});
