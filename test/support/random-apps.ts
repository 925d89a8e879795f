// Random descriptions for `modelApp()`, and what must hold for each, judged by its own record.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import fc from 'fast-check';
import { closes, injectedBy } from '../fixtures/support/model-app.js';

/** `SEED` repeats a run. Without it `npm run test:long` takes a new one, and any other run the same. */
export const SEED = Number(process.env.SEED ?? (process.env.LONG === '1' ? randomInt(2 ** 30) : 1));
process.stdout.write(`Random applications with SEED=${SEED}\n`);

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
const chain = { ms: brief, count: mostly(between(2, 60), fc.constant(10_000)) };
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
/** Calls and loops that are about as old as the default `timeout`, or older. */
const old = { ageMs: between(24_000, 40_000) };
const OLD_WORKS = [
  work('call', { ...old, ms: between(30_000, 60_000) }),
  work('loop', { ...old, ...rounds, delegates: fc.boolean() }),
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
    fc.constantFrom('beforeApplicationShutdown', 'onApplicationShutdown', 'Flush'),
  ),
  rank: fc.nat(3),
});

/** @param isVirtual Adds old calls, outbound requests and slow inbound ones, which only the virtual run has. */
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
      works: fc.array(fc.oneof(...WORKS, ...(isVirtual ? [REQUEST, ...OLD_WORKS] : [])), {
        maxLength: 5,
      }),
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

/** What the record says of each call that was running at the trigger, or began after it. */
function factsOf(description, { calls, hooks, trigger, exit }) {
  return calls
    .filter(({ end }) => !end || end.turn > trigger.turn)
    .map((call) => {
      const { provider: own, begin, end = exit } = call;
      const injected = own === undefined ? new Set() : injectedBy(description, own);
      const begun = hooks.filter((one) => one.begin.turn < end.turn);
      // A request may need anything.
      const met = begun.filter(
        ({ provider: other }) => own === undefined || other === own || injected.has(other),
      );
      const closed = met.filter(
        (one) => injected.has(one.provider) && closes(description, one.provider),
      );
      return {
        ...call,
        kind: description.works[call.work].kind,
        wasRunning: begin.turn < trigger.turn,
        /** The hooks that it may need, and that began before it had ended. */
        met,
        /** Those of them that closed what it injects. */
        closed,
        isCut: !call.end || closed.some((one) => one.begin.turn > begin.turn),
      };
    });
}

/** The chains that had a call running at the trigger. One that is between two calls then cannot be seen. */
const chainsOf = ({ works }, calls) =>
  [...works.keys()].filter(
    (index) =>
      ['pages', 'series'].includes(works[index].kind) &&
      calls.some((call) => call.work === index && call.wasRunning),
  );

const mayBeOfLoop = (description, calls, own) =>
  calls.some(
    ({ isLoop, provider: caller }) =>
      isLoop &&
      caller !== undefined &&
      (own === undefined || own === caller || injectedBy(description, caller).has(own)),
  );

/** Work that was running at the trigger, and fits into the time before the reserve, is not lost. */
function assertWhatFitsIsSaved(description, record, calls, { timeout, reserve }) {
  const isInTime = (moment) => moment.at - record.trigger.at < timeout - reserve - 5;
  for (const { name, met, begin, end, wasRunning, isLoop, provider: own } of calls) {
    if (!wasRunning || isLoop || own === undefined) continue;
    // A call that is older than `timeout` may meet the close of its own provider, and no other hook.
    const isOld = record.trigger.at - begin.at > timeout;
    const others = met.filter(
      (one) => !(isOld && one.provider === own && closes(description, own)),
    );
    const first = others[0]?.begin ?? (end ? undefined : record.exit);
    assert(!first || !isInTime(first), `${name} was not awaited until the reserve`);
  }
  for (const index of chainsOf(description, calls)) {
    const { provider: own } = description.works[index];
    if (record.finished.includes(index) || mayBeOfLoop(description, calls, own)) continue;
    const { closed } = calls.findLast((call) => call.work === index);
    assert(!isInTime(closed[0]?.begin ?? record.exit), `chain ${index} was cut before the reserve`);
  }
}

/** Whether a hook of Nest's began while a call of its own provider was still running, once the time was up. */
function hasHadTurn({ providers }, record, hook, { timeout, reserve }) {
  const isRunning = ({ provider: own, begin, end = record.exit }) =>
    own === hook.provider && begin.turn < hook.begin.turn && end.turn > hook.begin.turn;
  return (
    ['onModuleDestroy', 'beforeApplicationShutdown'].includes(providers[hook.provider].hook.kind) &&
    hook.begin.at - record.trigger.at > timeout - reserve - 5 &&
    record.calls.some(isRunning)
  );
}

/** Whatever may have been cut is named, and nothing else is. It fails for a sure loss, and for nothing but a loss. */
function assertVerdictIsTrue(description, record, calls, report, limits, lagMs) {
  const named = new Set(report.work.map(({ name }) => name));
  const isFlush = (one) => !closes(description, one.provider);
  const mustBeNamed = (call) => {
    if (!call.end || call.closed.length > 0) return true;
    const beside = call.met.filter((one) => one.begin.turn > call.begin.turn);
    if (call.provider === undefined) {
      return !call.isLoop && !call.isRead && beside.some((one) => !isFlush(one));
    }
    // Its own hook is what stops a loop, but the loop may add to a buffer that has been written.
    if (call.isLoop) return call.met.some((one) => isFlush(one) && one.end?.turn < call.end.turn);
    return (call.kind === 'ofHook' ? beside : call.met).length > 0;
  };
  for (const { name } of calls.filter(mustBeNamed)) assert(named.has(name), `${name} is not named`);
  const cutChains = chainsOf(description, calls).filter((one) => !record.finished.includes(one));
  for (const index of cutChains) {
    const name = `P${description.works[index].provider}.run${index}`;
    assert(named.has(name), `the chain of ${name} is not named`);
  }

  // What ends in the moment between the last look and the exit had outlasted its time.
  const isLost = ({ end, closed }) => !end || closed.length > 0 || record.exit.at - end.at <= lagMs;
  for (const name of named) {
    const isInDoubt = (call) => call.name === name && (isLost(call) || call.met.length > 0);
    assert(calls.some(isInDoubt), `${name} is named for nothing`);
  }
  const hasFailedStep = report.steps.some(({ status }) => status !== 'ok');
  assert.equal(report.clean, named.size === 0 && !hasFailedStep);

  if (!calls.some(isLost) && !hasFailedStep) assert(!report.failed, 'it failed, with nothing cut');
  // A turn may be what has ended a call. Only an error, or no end, shows that it has cut the call.
  const mayBeSaved = ({ end, hasFailed, closed }) =>
    end && !hasFailed && closed.every((hook) => hasHadTurn(description, record, hook, limits));
  const isSure = (call) =>
    call.isCut &&
    !mayBeSaved(call) &&
    !call.isLoop &&
    !call.isRead &&
    (!mayBeOfLoop(description, calls, call.provider) ||
      (call.wasRunning && call.provider !== undefined));
  const isSureChain = (index) =>
    !mayBeOfLoop(description, calls, description.works[index].provider);
  if (calls.some(isSure) || cutChains.some(isSureChain)) {
    assert(report.failed, 'work was cut, and it did not fail');
  }
}

/** Asserts the promises that hold however slow the machine is. `lagMs` is how late a timer may be. */
export function assertNothingLostInSilence(description, { record, report }, limits, lagMs) {
  const calls = factsOf(description, record);
  assertWhatFitsIsSaved(description, record, calls, limits);
  assertVerdictIsTrue(description, record, calls, report, limits, lagMs);
}

/**
 * Every hook runs to its end, in the order of a plan that was made before there was any work. A hook that has its
 * turn early overtakes only hooks that do not need its provider, or that have had their own turn.
 */
export function assertPlanIsKept(description, { plan, record, report }, limits) {
  assert(report.durationMs <= plan.timeoutMs, 'it outlasted its timeout');
  const hookOf = (name) => record.hooks.find((one) => `P${one.provider}.close` === name);
  const steps = plan.phases
    .flatMap((phase) => phase.steps)
    .filter(({ name }) => name.endsWith('.close'));
  for (const [index, { name, waitsFor }] of steps.entries()) {
    const hook = hookOf(name);
    assert(hook?.end, `${name} did not run to its end`);
    const users = steps
      .slice(0, index)
      .filter((step) => injectedBy(description, hookOf(step.name).provider).has(hook.provider));
    const hasTurn = (one) => hasHadTurn(description, record, one, limits);
    for (const earlier of [...users, ...(hasTurn(hook) ? [] : waitsFor)].flatMap(
      (one) => hookOf(one.name) ?? [],
    )) {
      const awaited = hasTurn(hook) && hasTurn(earlier) ? earlier.begin : earlier.end;
      assert(awaited.turn < hook.begin.turn, `${name} left its place in the plan`);
    }
  }
}

/** The shutdown never stands still while nothing is running: no hook, no request and no call that it may wait for. */
export function assertNoIdleWait(description, { record, report }, lagMs) {
  const calls = factsOf(description, record).filter(({ isRead }) => !isRead);
  const since = (moment = record.exit) => moment.at - record.trigger.at;
  const busy = [...record.hooks, ...calls].map(({ begin, end }) => [since(begin), since(end)]);
  busy.push([0, description.requestMs], [report.durationMs, Infinity]);
  let until = 0;
  for (const [begin, end] of busy.sort(([a], [b]) => a - b)) {
    assert(begin - until <= lagMs, `it waited for nothing from ${until} to ${begin} ms`);
    until = Math.max(until, end);
  }
}
