import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import {
  assertNothingLostInSilence,
  assertNoTimeWasted,
  randomApps,
} from '../../../test/support/random-apps.js';
import { DEFAULT_LIMITS } from '../../../test/support/shutdown-rig.js';
import { shutDownVirtually } from '../../../test/support/virtual-shutdown.js';

const CASES = process.env.LONG === '1' ? 100_000 : 3000;

test(`in ${CASES} random applications work gets its time, no more, and a true verdict`, async () => {
  const holds = fc.asyncProperty(randomApps(true), async (description) => {
    const result = await shutDownVirtually(description);
    assertNothingLostInSilence(description, result, DEFAULT_LIMITS.timeout);
    assertNoTimeWasted(description, result);
  });
  await fc.assert(holds, { seed: 1, numRuns: CASES, includeErrorInReport: true });
}, 1_800_000);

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

describe('a running call', () => {
  test('is awaited in full, however long it has run', async () => {
    const call = { kind: 'call', ms: 32_000, ageMs: 26_000 };
    expect(await shutDown([WITH_HOOK], [call])).toMatchObject({
      verdict: 'clean',
      closedAt: [6010, 6010],
    });
  });

  test.each([
    [21_600, 'clean', []],
    [21_700, 'failed', ['work-cut P1.run0']],
  ])('that outlasts Drain, and needs %i ms, is %s', async (ms, verdict, named) => {
    expect(await shutDown([SERVICE], [{ kind: 'call', ms }])).toMatchObject({ verdict, named });
  });

  test('that began late is not given up with a request that hangs', async () => {
    const works = [
      { kind: 'hung', provider: 2 },
      { kind: 'delayed', afterMs: 18_200, ms: 2500 },
    ];
    const result = await shutDown([WITH_HOOK, SERVICE], works, { requestMs: 60_000 });
    expect(result).toMatchObject({
      named: ['work-cut P2.run0'],
      closedAt: [21_650, 20_700, undefined],
    });
  });

  test('is awaited if it is the first of its provider, and comes during Close', async () => {
    const slow = { injects: [0], hook: { ms: 300 } };
    const result = await shutDown([SERVICE, slow], [{ kind: 'delayed', afterMs: 200, ms: 7000 }]);
    expect(result).toMatchObject({ verdict: 'clean', closedAt: { 0: 7210 } });
  });

  test('is in doubt if it begins after its provider has closed', async () => {
    const result = await shutDown([SERVICE], [{ kind: 'delayed', afterMs: 50, ms: 60_000 }]);
    expect(result).toMatchObject({ verdict: 'in doubt', named: ['began-after-close P1.run0'] });
    expect(result.durationMs).toBeLessThan(8500);
  });

  test('is cut by the hook of a module that has what it injects', async () => {
    const [pool, service, module] = [{ injects: [] }, { injects: [1] }, { ...DB, members: [1] }];
    const works = [{ kind: 'call', provider: 2, ms: 21_700 }];
    expect(await shutDown([pool, service, module], works)).toMatchObject({
      named: ['work-cut P2.run0'],
      closedAt: { 3: 21_650 },
    });
  });

  test.each([
    ['crash', 8333],
    ['developer', 1900],
    ['test', 1900],
  ])('after a %s has only the allowance', async (occasion, ms) => {
    const fits = await shutDown([SERVICE], [{ kind: 'call', ms: ms - 20 }], { occasion });
    const hangs = await shutDown([SERVICE], [{ kind: 'hung' }], { occasion });
    expect([fits.verdict, hangs.verdict]).toEqual(['clean', 'failed']);
    expect(hangs.closedAt[0]).toBeCloseTo(ms, 0);
  });
});

describe.each([
  ['pages', { kind: 'pages' }],
  ['calls in series', { kind: 'series' }],
  ['calls with gaps', { kind: 'series', gapMs: 9 }],
])('a chain of %s', (_, chain) => {
  test('that fits the allowance ends before any hook', async () => {
    const result = await shutDown([WITH_HOOK], [{ ...chain, ms: 50, count: 90 }]);
    expect(result).toMatchObject({ verdict: 'clean', finished: 1 });
  });

  test('that does not is cut, wherever the close falls, though it swallows its error', async () => {
    for (let ms = 1; ms < 60; ms += 3) {
      const result = await shutDown([SERVICE], [{ ...chain, ms, count: 10_000 }]);
      expect(result).toMatchObject({ verdict: 'failed', named: ['work-cut P1.run0'] });
      expect(result.durationMs).toBeLessThan(9000);
    }
  });

  test('that nothing closes is cut by the exit', async () => {
    for (let ms = 1; ms < 60; ms += 3) {
      const result = await shutDown([{ injects: [] }], [{ ...chain, ms, count: 10_000 }]);
      expect(result.verdict).toBe('failed');
    }
  });
});

test('a gap of more than 10 ms is quiet', async () => {
  const chain = { kind: 'series', ms: 50, count: 5, gapMs: 11 };
  expect(await shutDown([SERVICE], [chain])).toMatchObject({ closedAt: { 0: 60 }, finished: 0 });
});

describe('a loop', () => {
  test('ends its round between its hook and that of what it injects', async () => {
    expect(await shutDown([WITH_HOOK], [LOOP])).toMatchObject({
      verdict: 'clean',
      closedAt: [210, 0],
    });
  });

  test.each([
    [5400, 'clean'],
    [5500, 'in doubt'],
  ])('leaves a call of %i ms in its provider %s', async (ms, verdict) => {
    expect(await shutDown([WITH_HOOK], [LOOP, { kind: 'call', ms }])).toMatchObject({ verdict });
  });

  test('that nothing stops is awaited once, and takes the blame for what may be its calls', async () => {
    const works = [{ ...LOOP, stoppedBy: null, delegates: true, gapMs: 100 }];
    const result = await shutDown([SERVICE], works);
    expect(result.verdict).toBe('in doubt');
    expect(result.named).toContain('unstopped-loop P1.loop0');
    expect(result.closedAt[0]).toBeLessThan(3500);
  });

  test.each([
    ['deploy', 2900],
    ['developer', 1900],
    ['test', 80],
  ])('shares its wait with all others: for a %s they add %i ms', async (occasion, ms) => {
    const loops = [1, 2, 2].map((provider) => ({ ...LOOP, provider, ms: 60_000, stoppedBy: null }));
    const { closedAt, durationMs } = await shutDown([SERVICE, SERVICE], loops, { occasion });
    expect([closedAt[0], durationMs]).toEqual([ms, ms + DB.hook.ms]);
  });

  test.each([
    [250_001, 'unstopped-loop'],
    [249_999, 'work-cut'],
  ])(
    'is told from a call by its age: one that has hung for %i ms is named as %s',
    async (ageMs, cause) => {
      expect((await shutDown([SERVICE], [{ kind: 'hung', ageMs }])).named).toEqual([
        `${cause} P1.run0`,
      ]);
    },
  );

  test('takes no blame for a chain that it cannot reach', async () => {
    const works = [
      { ...LOOP, stoppedBy: null },
      { kind: 'pages', provider: 2, ms: 50, count: 10_000 },
    ];
    expect((await shutDown([SERVICE, SERVICE], works)).named).toEqual([
      'unstopped-loop P1.loop0',
      'work-cut P2.run1',
    ]);
  });

  test('that a later hook stops is awaited again after that hook', async () => {
    const late = { injects: [0], hook: { ms: 0, kind: 'onApplicationShutdown' } };
    const result = await shutDown([late], [{ ...LOOP, ms: 4000 }]);
    expect(result.endOf('P1.loop0')).toBe(4000);
  });

  test.each([
    ['that began after the start-up', { ...LOOP, atStartUp: false, ageMs: 5000 }],
    ['of the same kind, with calls', { ...LOOP, atStartUp: false, delegates: true, ms: 2000 }],
    ['or a call that waits for a flush', { kind: 'batch', stoppedBy: 1 }],
  ])('%s is no failure, and leaves the hooks their time', async (_, work) => {
    const result = await shutDown([WITH_HOOK], [work]);
    expect(result).toMatchObject({ verdict: 'in doubt' });
    expect(result.closedAt[1]).toBeLessThanOrEqual(18_760);
    expect(result.closedAt[0]).toBeLessThan(18_770 + (work.ms ?? 0));
  });
});

test('the caller of a call that waits for a flush is not cut by that flush', async () => {
  const works = [1, 2].map((provider) => ({ kind: 'batch', provider, stoppedBy: 1 }));
  expect((await shutDown([WITH_HOOK, { injects: [1] }], works)).verdict).toBe('in doubt');
});

describe('a consumer that we do not know', () => {
  test('is stopped by its hook after the allowance, and its last call ends before the database closes', async () => {
    const result = await shutDown([WITH_HOOK], [{ kind: 'consumer', ms: 6000, stoppedBy: 1 }]);
    expect(result).toMatchObject({ verdict: 'in doubt', closedAt: [18_010, 12_000] });
  });

  test("is stopped first, also if it injects nothing and is the last in Nest's order", async () => {
    const consumer = { injects: [], hook: { ms: 0, rank: 9 } };
    const works = [{ kind: 'consumer', ms: 50, stoppedBy: 2 }];
    expect((await shutDown([WITH_HOOK, consumer], works)).verdict).toBe('clean');
  });
});

describe('an outbound request', () => {
  const POST = { kind: 'request', method: 'POST', streamMs: 0 };

  test.each([
    ['a write that is answered within the allowance', { ms: 5400 }, 5410, []],
    ['a write that is answered later', { ms: 5500 }, 5443, ['ran-beside-hook POST host0']],
    ['a write that is never answered', { ms: 60_000 }, 5443, ['work-cut POST host0']],
    ['an answer that streams', { ms: 1000, streamMs: 15_000 }, 16_010, []],
    ['a poll since the start-up', { ms: 60_000, atStartUp: true }, 0, ['open-request POST host0']],
    ['a read', { method: 'GET', ms: 2900 }, 0, []],
    ['a longer read', { method: 'GET', ms: 3100 }, 0, ['open-request GET host0']],
  ])('%s: %j holds the database for %i ms', async (_, request, ms, named) => {
    const result = await shutDown([], [{ ...POST, provider: 0, ...request }]);
    expect([Math.round(result.closedAt[0]), result.named]).toEqual([ms, named]);
  });
});
