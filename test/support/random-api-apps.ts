// Random descriptions for api-app.ts, and what must hold for each. The oracle knows only the application's own
// record: what began, what ended, and what was open. Its exemptions are the limits that the manual states.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { injectedBy } from '../fixtures/support/model-app.js';
import { MEANS, nameOf, NEST_HOOKS } from './api-app.js';

/** When the time for work is up, and how long a loop gets after its hook, with the default `timeout`. */
const TIME_UP_MS = 18_700;
const LOOP_MS = 2800;
const PHASES = ['announce', 'intake', 'drain', 'flush', 'close', 'final'];
const REPEATED = ['loop', 'interval', 'worker'];

const between = (min, max) => fc.integer({ min, max });
const mostly = (often, seldom) => fc.oneof({ arbitrary: often, weight: 3 }, seldom);
const brief = between(40, 600);
const anyLength = mostly(mostly(brief, between(600, 3000)), between(3000, 25_000));
const index = fc.nat(5);

const hook = fc.record({
  kind: fc.constantFrom(
    'onModuleDestroy',
    ...NEST_HOOKS,
    'PreDestroy',
    'withPreDestroy',
    'register',
    'held',
  ),
  phase: mostly(fc.constant('close'), fc.constantFrom(...PHASES)),
  priority: mostly(fc.constant(0), fc.constantFrom(0, 0, 1, -1)),
  ms: fc.oneof(fc.constant(0), between(1, 200)),
  awaitsLoops: fc.boolean(),
  stopsFirst: mostly(fc.constant(false), fc.boolean()),
  sharedWith: fc.option(index, { freq: 2 }),
});

const step = (ms) =>
  fc.record({
    means: fc.constantFrom('call', ...Object.keys(MEANS)),
    provider: index,
    ms,
    swallows: fc.boolean(),
    isSaved: fc.boolean(),
  });
const work = (place, ms, maxLength, fields = {}) =>
  fc.record({
    place: fc.constant(place),
    provider: index,
    steps: fc.array(step(ms), { minLength: 1, maxLength }),
    awaits: fc.boolean(),
    ...fields,
  });
const turns = { gapMs: fc.constantFrom(0, 0, 100, 1000), lastTurn: fc.boolean() };
const works = fc.oneof(
  work('start-up', anyLength, 2),
  work('before', anyLength, 3, { afterMs: between(0, 999) }),
  work('before', between(600, 1500), 10, { afterMs: between(0, 999) }),
  work('request', anyLength, 3, { afterMs: anyLength }),
  work('timer', anyLength, 2, { afterMs: mostly(brief, anyLength) }),
  work('hook', mostly(brief, anyLength), 2),
  work('loop', brief, 2, turns),
  work('interval', brief, 1, turns),
  work('worker', brief, 2, { ...turns, phase: fc.constantFrom('drain', ...PHASES) }),
);

/** Maps the indexes into range, so that code reaches only what it injects, or what listens to its event. */
function withinRange({ first, providers: given, works: all }) {
  const offset = first ? 1 : 0;
  const some = (n) => offset + (n % given.length);
  const providers = given.map(({ injects, hook }, at) => ({
    injects: at + offset === 0 ? [] : [...new Set(injects.map((other) => other % (at + offset)))],
    ...(hook && {
      hook: {
        ...hook,
        ...(NEST_HOOKS.includes(hook.kind) && { phase: 'close', priority: 0 }),
        stopsFirst: hook.stopsFirst && NEST_HOOKS.slice(0, 2).includes(hook.kind),
        sharedWith: hook.kind === 'held' && hook.sharedWith !== null ? some(hook.sharedWith) : null,
      },
    }),
  }));
  if (first) providers.unshift({ kind: first, injects: [] });
  // The hook of an object that two providers hold runs after both, so the second must not be one that it uses.
  providers.forEach(({ hook }, at) => {
    if (injectedBy({ providers }, at).has(hook?.sharedWith)) hook.sharedWith = null;
  });
  const works = all.map((one) => {
    let caller = some(one.provider);
    const steps = one.steps.map((next) => {
      const callees = [caller, ...providers[caller].injects].filter((other) => other >= offset);
      if (next.means === 'event') caller = some(next.provider);
      else if (['call', 'ignored'].includes(next.means))
        caller = callees[next.provider % callees.length];
      return { ...next, provider: caller };
    });
    return { ...one, provider: some(one.provider), steps };
  });
  return { providers, works };
}

export const randomApiApps = fc
  .record({
    first: mostly(fc.constant(null), fc.constantFrom('CallGate', 'Swappable')),
    providers: fc.array(
      fc.record({ injects: fc.array(index, { maxLength: 3 }), hook: fc.option(hook, { freq: 4 }) }),
      { minLength: 1, maxLength: 6 },
    ),
    works: fc.array(works, { minLength: 1, maxLength: 4 }),
  })
  .map(withinRange);

/** Where a hook stands in the order that the manual gives, before the injection order is applied. */
function placeOf({ kind, hook = { phase: 'close', priority: 0 } }) {
  const late = kind ? 0 : Math.max(NEST_HOOKS.indexOf(hook.kind), 0);
  return hook.stopsFirst ? -1 : PHASES.indexOf(hook.phase) * 100 - hook.priority * 10 + late * 20;
}

/**
 * Whether the user's phases and priorities, or Nest's own order, let `user` stop before `used` closes. A default hook
 * of ours follows any hook of Nest's, unless the start-up warns that it cannot.
 */
function mayStopFirst({ providers }, user, used, warnsOfOrder) {
  const [own, other] = [providers[user], providers[used]];
  if (!own.hook) return false;
  const isDefault = other.kind || (!NEST_HOOKS.includes(other.hook.kind) && placeOf(other) === 400);
  if (isDefault && NEST_HOOKS.includes(own.hook.kind)) return !warnsOfOrder;
  return placeOf(own) <= placeOf(other);
}

/** Whether the manual promises that `used` is open, or with no `used` that the process lives, until this piece ends. */
function isPromised(description, { record, warnsOfOrder }, piece, used) {
  const { providers, works } = description;
  const { place, provider, steps, phase, gapMs, awaits } = works[piece.work];
  const path = steps.slice(0, piece.step + 1);
  if (path.some(({ means }) => means === 'ignored')) return false;
  const hookOf = (one) => record.hooks.find((hook) => hook.provider === one);
  const closer = providers[used];
  // A timer that has not fired cannot be seen, and a call from the start-up is a loop.
  if (place === 'timer' || (place === 'start-up' && ['call', 'event'].includes(steps[0].means)))
    return false;
  if (['start-up', 'before', 'request'].includes(place)) return true;
  if (place === 'worker' && PHASES.indexOf(phase) <= 2) return true;

  // The rest may begin after Drain. It then keeps open only what its own provider injects, and only for Close.
  if (used !== undefined && !injectedBy(description, provider).has(used)) return false;
  if (closer?.hook?.phase === 'flush' || path.some(({ means }) => means === 'event')) return false;
  if (place === 'worker') return !closer || PHASES.indexOf(phase) * 100 <= placeOf(closer);
  if (used !== undefined && !mayStopFirst(description, provider, used, warnsOfOrder)) return false;
  if (place === 'hook') return providers[provider].hook.phase !== 'announce' || !awaits;
  // A call that another loop may have made gets only that loop's time.
  const isLoop = (other, at) => at !== piece.work && ['loop', 'start-up'].includes(other.place);
  if (path.some(({ means }) => means === 'call') && works.some(isLoop)) return false;
  // A loop must have a hook that stops it, and then ends within its 3 s. An interval has no last turn to wait for.
  const stoppedAt = hookOf(provider)?.begin;
  if (!stoppedAt || steps[0].means === 'source') return false;
  if (place === 'interval') return piece.root.end && !works[piece.work].lastTurn;
  return (
    2 * (steps[0].ms + gapMs) < LOOP_MS &&
    (!awaits ||
      !['execute', 'submit', 'ownExecutor'].includes(steps[0].means) ||
      piece.root.end?.at - stoppedAt.at < LOOP_MS)
  );
}

/** The providers that were closed when the piece used them, other than its own. */
const metClosed = ({ closed, provider }) => closed.filter((one) => one !== provider);
const isLost = (piece) => !piece.isRefused && (!piece.end || metClosed(piece).length > 0);
const label = ({ work, step, means, accepted }) =>
  `${nameOf(work, step)} (${means}, at ${accepted.at} ms)`;

/** Finite work that fits its time is saved: what it uses closes, and the process exits, only when the time is up. */
function assertWhatFitsIsSaved(description, result) {
  const { pieces, hooks, trigger, exit } = result.record;
  const isInTime = (moment) => moment.at - trigger.at < TIME_UP_MS;
  for (const piece of pieces) {
    for (const used of metClosed(piece)) {
      const { begin } = hooks.find(({ provider }) => provider === used);
      assert(
        !isInTime(begin) || !isPromised(description, result, piece, used),
        `P${used} closed under ${label(piece)}`,
      );
    }
    if (piece.end || !isPromised(description, result, piece)) continue;
    assert(
      !isInTime(piece.isRefused ? piece.accepted : exit),
      `${label(piece)} was refused or dropped`,
    );
  }
}

/** Whether the user's own options put a hook or a worker after the close of what its work uses. */
function isOrderedLate({ works }, { hooks }, piece) {
  const { place, phase } = works[piece.work];
  const closers = hooks.filter(({ provider }) => metClosed(piece).includes(provider));
  if (place === 'hook')
    return closers.some(
      ({ begin }) => begin.turn < piece.root.hook.end?.turn || !piece.root.hook.end,
    );
  return (
    place === 'worker' &&
    PHASES.indexOf(phase) > 2 &&
    closers.some(({ begin }) => !piece.root.end || begin.turn < piece.root.end.turn)
  );
}

/** No loss ends as "all clean", or is left unnamed. */
function assertNoLossIsSilent(description, { record, report }) {
  const names = [
    ...[...report.work, ...report.handedBack].map(({ name }) => name),
    ...report.steps.flatMap(({ error }) => error?.pending ?? []),
  ];
  for (const piece of record.pieces.filter(isLost)) {
    if (piece.means === 'ignored' || isOrderedLate(description, record, piece)) continue;
    assert(!report.clean, `${label(piece)} was lost, and all is clean`);
    const own = nameOf(piece.work, piece.step);
    assert(
      names.some((name) => name.endsWith(own)),
      `${label(piece)} is not named`,
    );
  }
}

/** A shutdown fails only for a loss, or for work that was still going on when the time was up. */
function assertNoFalseFailure(description, { record, report, warnsOfOrder }) {
  const { works, providers } = description;
  const { pieces, trigger } = record;
  if (!report.failed || pieces.some((piece) => isLost(piece) || piece.isRefused)) return;
  const [{ place, provider, steps }] = works;
  const isStoppedFirst = (used) =>
    !(providers[used].hook ?? providers[used].kind) ||
    mayStopFirst(description, provider, used, warnsOfOrder);
  // A poller that is the only work, and whose hook runs before anything that it uses closes, is stopped in time.
  const isPoller =
    works.length === 1 &&
    REPEATED.includes(place) &&
    steps.length === 1 &&
    providers[provider].hook &&
    // Its hook waits for the calls of a listener that injects it.
    !injectedBy(description, steps[0].provider).has(provider) &&
    [...injectedBy(description, provider)].every(isStoppedFirst);
  const isOverdue = ({ end }) => !end || end.at - trigger.at >= TIME_UP_MS;
  const isLongRequest = (one) => one.place === 'request' && one.afterMs >= TIME_UP_MS;
  assert(
    !isPoller && (works.some(isLongRequest) || pieces.some(isOverdue)),
    'it failed, with nothing lost',
  );
}

export function assertPromisesHold(description, result) {
  assert(result.report.durationMs <= 25_000, 'it outlasted its timeout');
  description.providers.forEach(({ hook }, provider) => {
    const runs = result.record.hooks.filter((one) => one.provider === provider).length;
    assert(!hook || runs === 1, `the hook of P${provider} ran ${runs} times`);
  });
  assertWhatFitsIsSaved(description, result);
  assertNoLossIsSilent(description, result);
  assertNoFalseFailure(description, result);
}
