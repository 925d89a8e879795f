// Random descriptions for `modelApp()`, and what must hold for each, judged by its own record.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { injectedBy } from '../fixtures/support/model-app.js';

const between = (min, max) => fc.integer({ min, max });
const brief = between(40, 600);
const anyLength = fc.oneof(brief, between(600, 6000), between(6000, 30_000));
const provider = fc.nat(7);
const work = (kind, fields = {}) =>
  fc.record({
    kind: fc.constant(kind),
    provider,
    ageMs: between(0, 1500),
    swallows: fc.boolean(),
    ...fields,
  });
const mostly = (often, seldom) => fc.oneof({ arbitrary: often, weight: 3 }, seldom);
const stoppedBy = mostly(fc.constant('itself'), fc.option(provider, { freq: 2 }));
const rounds = { ms: mostly(brief, between(600, 5000)), stoppedBy };
const chain = { ms: brief, count: mostly(between(2, 40), fc.constant(10_000)) };
const sometimes = mostly(fc.constant(false), fc.constant(true));

const WORKS = [
  work('call', { ms: anyLength }),
  work('call', { ms: anyLength, atStartUp: sometimes }),
  work('delayed', { ms: anyLength, afterMs: anyLength }),
  work('ofHook', { ms: mostly(brief, anyLength) }),
  work('pages', { ...chain, atStartUp: sometimes }),
  work('series', { ...chain, gapMs: between(0, 8) }),
  work('consumer', rounds),
  work('interval', { ...rounds, periodMs: between(100, 3000) }),
  work('loop', {
    ...rounds,
    delegates: fc.boolean(),
    gapMs: fc.constantFrom(0, 100, 1000),
    atStartUp: mostly(fc.constant(true), fc.constant(false)),
  }),
  fc.oneof(work('hung'), work('batch', { stoppedBy: fc.constant('itself') })),
];
const REQUEST = work('request', {
  method: fc.constantFrom('GET', 'POST'),
  ms: anyLength,
  streamMs: fc.oneof(fc.constant(0), anyLength),
  atStartUp: sometimes,
});

const hook = fc.record({
  ms: fc.oneof(fc.constant(0), between(1, 300)),
  kind: mostly(
    fc.constantFrom('onModuleDestroy', 'PreDestroy'),
    fc.constant('onApplicationShutdown'),
  ),
  rank: fc.nat(3),
});

/** @param isVirtual Adds outbound requests and slow inbound ones, which only the virtual run has. */
export const randomApps = (isVirtual) =>
  fc
    .record({
      providers: fc.array(
        fc.record({
          injects: fc.array(provider, { maxLength: 3 }),
          hook: fc.option(hook, { freq: 3 }),
        }),
        { minLength: 1, maxLength: 8 },
      ),
      works: fc.array(fc.oneof(...WORKS, ...(isVirtual ? [REQUEST] : [])), { maxLength: 5 }),
      requestMs: isVirtual ? mostly(fc.constant(0), anyLength) : fc.constant(0),
    })
    .map(({ providers, works, requestMs }) => ({
      requestMs,
      providers: providers.map((one, index) => ({
        ...one,
        injects: index === 0 ? [] : [...new Set(one.injects.map((other) => other % index))],
      })),
      works: works.map((one) => {
        const own = one.provider % providers.length;
        const other = typeof one.stoppedBy === 'number' ? one.stoppedBy % providers.length : null;
        return { ...one, provider: own, stoppedBy: one.stoppedBy === 'itself' ? own : other };
      }),
    }));

/** The documented times, as parts of `timeout`. Each is a little less, for the sake of rounding. */
function timesFor(timeout) {
  const loop = Math.min(2900, timeout / 8);
  const times = { loop, beforeHooks: timeout / 3 - loop, all: timeout / 3, drain: timeout * 0.75 };
  return Object.fromEntries(Object.entries(times).map(([key, ms]) => [key, ms - timeout / 500]));
}

/** What the record says of each call that was running at the trigger, or began after it. */
function factsOf(description, { calls, hooks, trigger, exit }) {
  return calls
    .filter(({ end }) => !end || end.turn > trigger.turn)
    .map((call) => {
      const { provider: own, begin, end = exit } = call;
      const injected = own === undefined ? new Set() : injectedBy(description, own);
      const before = hooks.filter((one) => one.begin.turn < end.turn);
      const isBeside = (one) => one.begin.turn > begin.turn;
      const closed = before.filter((one) => injected.has(one.provider));
      const ownHook = before.find((one) => one.provider === own);
      return {
        ...call,
        kind: description.works[call.work].kind,
        wasRunning: begin.turn < trigger.turn,
        /** The hooks of what it injects that began before it had ended, and the first that met it running. */
        closed,
        cutBy: closed.find(isBeside),
        ownHook,
        besideOwnHook: ownHook && isBeside(ownHook) ? ownHook : undefined,
        besideAnyHook: before.find(isBeside),
      };
    });
}

/** 1. Work meets a close only when it has had the time that the rule gives it. */
function assertHadItsTime(description, record, calls, times) {
  const since = (moment) => moment.at - record.trigger.at;
  for (const call of calls) {
    const assertAfter = (met, ms) =>
      assert(!met || since(met) >= ms, `${call.name} met a close before ${ms} ms`);
    const { cutBy, besideOwnHook, ownHook, provider: own } = call;
    const exit = call.end ? undefined : record.exit;
    if (call.isLoop || call.isRead) {
      const met = cutBy?.begin ?? exit;
      const from = ownHook && ownHook.begin.turn < met?.turn ? since(ownHook.begin) : 0;
      if (call.wasRunning) assertAfter(met, Math.min(from + times.loop, times.all));
      continue;
    }
    const hasLoop = calls.some((other) => other.isLoop && other.provider === own);
    const isInFull = own !== undefined && !hasLoop;
    const met = (own === undefined ? call.besideAnyHook : besideOwnHook)?.begin;
    assertAfter(
      met,
      isInFull && call.wasRunning && !description.requestMs ? times.drain : times.beforeHooks,
    );
    const isFirst = call.kind === 'ofHook' || (call.wasRunning && !description.requestMs);
    assertAfter(cutBy?.begin, isInFull && isFirst ? times.drain : times.all);
    if (call.wasRunning) assertAfter(exit, times.all);
  }
  for (const index of unfinishedChains(description, record)) {
    const injected = injectedBy(description, description.works[index].provider);
    const met = record.hooks.find((one) => injected.has(one.provider))?.begin ?? record.exit;
    assert(since(met) >= times.all, `chain ${index} was cut within the allowance`);
  }
}

/** A chain that is in a gap at the trigger has nothing running, and so cannot be seen. */
function unfinishedChains({ works }, { calls, finished, trigger }) {
  const wasRunning = ({ begin, end }) => begin.turn < trigger.turn && !(end?.turn < trigger.turn);
  return [...works.keys()].filter(
    (index) =>
      ['pages', 'series'].includes(works[index].kind) &&
      !finished.includes(index) &&
      calls.some((call) => call.work === index && wasRunning(call)),
  );
}

/** 2. Whatever was cut is named, and nothing else is. 3. It fails exactly for a loss. */
function assertVerdict(description, record, calls, report) {
  const named = new Set(report.work.map(({ name }) => name));
  const mayBeCut = calls.filter(
    (call) =>
      !call.end ||
      call.closed.length > 0 ||
      (!call.isLoop && call.kind !== 'ofHook' && call.ownHook) ||
      (call.provider === undefined && !call.isLoop && !call.isRead && call.besideAnyHook),
  );
  for (const { name } of mayBeCut) assert(named.has(name), `${name} is not named`);
  const chains = unfinishedChains(description, record);
  for (const index of chains) {
    const name = `P${description.works[index].provider}.run${index}`;
    assert(named.has(name), `the chain of ${name} is not named`);
  }
  // The exit can cut these between two calls.
  const goesOn = ({ work: index, kind }) =>
    chains.includes(index) ||
    (['consumer', 'interval', 'loop'].includes(kind) &&
      !record.hooks.some((one) => one.provider === description.works[index].stoppedBy));
  const isBetweenCalls = (call) => goesOn(call) && record.exit.at - call.end?.at < report.lagMs;
  mayBeCut.push(...calls.filter(isBetweenCalls));
  for (const name of named) {
    assert(
      mayBeCut.some((call) => call.name === name),
      `${name} is named for nothing`,
    );
  }
  const hasFailedStep = report.steps.some(({ status }) => status !== 'ok');
  assert.equal(report.clean, named.size === 0 && !hasFailedStep);

  const lost = calls.filter((call) => !call.end || call.closed.length > 0 || isBetweenCalls(call));
  if (lost.length === 0 && !hasFailedStep) assert(!report.failed, 'it failed, with nothing cut');
  const hasDoubt = calls.some((call) => call.isLoop || ['hung', 'batch'].includes(call.kind));
  const isInDrain = record.exit.at - record.trigger.at < report.drainMs;
  const isSure = lost.some((call) => call.cutBy || (!call.end && call.wasRunning && !call.isRead));
  if (!calls.some((call) => call.isLoop) && chains.length > 0 && !hasDoubt) {
    assert(report.failed, 'a chain was cut, and it did not fail');
  }
  if (!hasDoubt && isInDrain && isSure)
    assert(report.failed, 'a call was cut, and it did not fail');
}

/** Asserts what holds however slow the machine is. `lagMs` is how late a timer may be. */
export function assertNothingLostInSilence(description, { record, report }, timeout, lagMs = 10) {
  const calls = factsOf(description, record);
  const times = timesFor(timeout);
  assertHadItsTime(description, record, calls, times);
  assertVerdict(description, record, calls, { ...report, drainMs: times.drain, lagMs });
}

/** 4. For the virtual clock and the default limits: no time is spent but what the rule allows. */
export function assertNoTimeWasted(description, { record, report }) {
  const calls = factsOf(description, record);
  const since = (moment) => moment.at - record.trigger.at;
  const http = report.steps.find(({ name }) => name === 'http');
  const busy = record.hooks.map(({ begin, end = record.exit }) => [since(begin), since(end)]);
  if (http) busy.push([0, http.durationMs]);
  /** For how long after `from` the shutdown was waiting, with no hook or request running. */
  const waitedSince = (from) => {
    let [waited, until] = [0, from];
    for (const [begin, end] of [...busy.sort(([a], [b]) => a - b), [report.durationMs, Infinity]]) {
      waited += Math.max(begin - until, 0);
      until = Math.max(until, end);
    }
    return waited;
  };
  assert(waitedSince(21_750) <= 50, 'it waited in the second half of the reserve');
  if (calls.length === 0) assert.equal(waitedSince(0), 0, 'it waited, with nothing running');
  // Only a running call is awaited beyond the allowance: once in Drain, and once before each hook.
  const lengths = calls.map(({ isLoop, isRead, begin, end = record.exit }) =>
    isLoop || isRead ? 0 : end.at - begin.at,
  );
  const inFull = Math.max(0, ...lengths) * (6 + 2 * record.hooks.length);
  assert(waitedSince(0) <= 25_000 / 3 + inFull + 20, 'it waited for longer than the allowance');
  // A hook that no call needs is not held back in the reserve, nor one that only an old call does.
  const [first] = record.hooks;
  const holdsItBack = (call) =>
    call.provider === undefined ||
    injectedBy(description, call.provider).has(first.provider) ||
    (call.provider === first.provider && !call.wasRunning);
  const isEarly = first && description.providers[first.provider].hook.kind === 'PreDestroy';
  if (isEarly && !http && !calls.some(holdsItBack)) {
    assert(since(first.begin) <= 18_760, `P${first.provider} was held back in the reserve`);
  }
}
