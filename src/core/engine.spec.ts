import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { forever, untilAborted } from '../../test/support/deferred.js';
import { engineRig, graph, LIMITS } from '../../test/support/engine-rig.js';
import { announceLimit } from './limits.js';
import { Phase, PHASES } from './phase.js';

test('a step that throws is reported, and stops nothing', async () => {
  const { add, run } = engineRig();
  const error = new Error('boom');
  add('bad', {
    priority: 1,
    run: () => {
      throw error;
    },
  });
  add('good');
  expect(await run()).toMatchObject({
    clean: false,
    steps: [
      { name: 'bad', status: 'failed', error },
      { name: 'good', status: 'ok' },
    ],
  });
});

test('a hung step leaves the reserve, and each later one gets half of what is left', async () => {
  const { add, run } = engineRig();
  for (const priority of [3, 2, 1])
    add(`p${priority}`, {
      phase: Phase.Drain,
      priority,
      run: ({ signal }) => untilAborted(signal),
    });
  const { steps } = await run();
  expect(steps.map(({ status, durationMs }) => [status, durationMs])).toEqual([
    ['timed-out', 15_000],
    ['timed-out', 2500],
    ['timed-out', 1250],
  ]);
});

test('from Flush on a step leaves only a third of the reserve', async () => {
  const { add, starts } = engineRig({ reserve: 6000 });
  add('slow', { phase: Phase.Flush, run: ({ signal }) => untilAborted(signal) });
  add('next');
  expect(await starts()).toEqual({ slow: 0, next: 18_000 });
});

test.each([
  ['until it has unwound', 300, 400],
  ['for a second at most', 60_000, 1100],
])("a timed-out step's dependency stays open %s", async (_, unwindMs, dbStart) => {
  const { add, starts, clock } = engineRig();
  const db = {};
  const run = ({ signal }) => untilAborted(signal).catch(() => clock.sleep(unwindMs));
  add('service', { owner: { injects: [db] }, timeout: 100, run });
  add('db', { owner: db });
  expect(await starts()).toEqual({ service: 0, db: dbStart });
});

test('Announce ends on time, and a hook that hangs there unwinds beside Intake', async () => {
  const { add, starts } = engineRig();
  add('hung', { phase: Phase.Announce, run: forever });
  add('intake', { phase: Phase.Intake });
  add('drain', { phase: Phase.Drain });
  expect(await starts()).toEqual({ hung: 0, intake: 4000, drain: 5000 });
});

test('a timeout names what was pending, and is no failure if nothing was', async () => {
  const { add, run } = engineRig();
  add('busy', {
    phase: Phase.Drain,
    timeout: 100,
    run: forever,
    pending: () => ['mail', 'mail', 'sms\n'],
  });
  add('idle', { phase: Phase.Drain, timeout: 100, run: forever, pending: () => [] });
  const [busy, idle] = (await run()).steps;
  expect(busy.error.message).toBe('timed out after 100 ms, waiting for mail (×2), sms\\u000a');
  expect(idle).toMatchObject({ status: 'ok', durationMs: 16_000 });
});

test('a step added after its phase runs next, and a removed one never', async () => {
  const { add, starts } = engineRig();
  const remove = add('removed', { phase: Phase.Final });
  add('flush', { phase: Phase.Flush, run: () => (add('late', { phase: Phase.Intake }), remove()) });
  add('close');
  expect(await starts()).toEqual({ flush: 0, late: 0, close: 10 });
});

test('it tells of each phase and step, and leaves no timer', async () => {
  const { add, run, events, clock } = engineRig();
  add('step', { phase: Phase.Announce });
  await run();
  expect(events.slice(0, 4).map(({ type }) => type)).toEqual([
    'phase-begin',
    'step-begin',
    'step-end',
    'phase-end',
  ]);
  expect(clock.timers.size).toBe(0);
});

test('the report prints as a timeline', async () => {
  const { add, run, clock } = engineRig();
  add('http', { phase: Phase.Intake, run: () => clock.sleep(200) });
  add('Db.close', { run: () => clock.sleep(100).then(() => Promise.reject(new Error('no'))) });
  expect(String(await run()).split('\n')).toEqual([
    'Shutdown (manual) took 300 ms; 1 of 2 steps failed or timed out: Db.close',
    'intake   |████████████████████          |  200 ms  http',
    'close    |                    ██████████|  100 ms  Db.close  FAILED: no',
  ]);
});

const NODES = 8;
const node = fc.nat(NODES - 1);
const stepShape = fc.record({
  owner: fc.option(node),
  phase: fc.constantFrom(...PHASES, Phase.Close, Phase.Close, Phase.Close, Phase.Close),
  priority: fc.constantFrom(0, 0, 0, 0, 1, -1),
  rank: fc.option(fc.nat(3), { nil: undefined }),
  timeout: fc.option(fc.integer({ min: 1, max: 3000 }), { nil: undefined }),
  behaviour: fc.constantFrom('works', 'works', 'throws', 'hangs', 'obeys'),
  takes: fc.integer({ min: 1, max: 2000 }),
});

test('on random graphs the order holds, each step runs once and the deadline holds', async () => {
  const edges = fc.array(fc.tuple(node, node), { maxLength: 14 });
  const shapes = fc.array(stepShape, { maxLength: 16, size: 'max' });
  await fc.assert(
    fc.asyncProperty(edges, edges, shapes, async (injections, memberships, steps) => {
      const nodes = Array.from({ length: NODES }, () => ({ injects: [], members: [] }));
      for (const [from, to] of injections) nodes[from].injects.push(nodes[to]);
      for (const [from, to] of memberships) nodes[from].members.push(nodes[to]);
      const reaches = (from, to) => {
        const found = new Set(nodes[from].injects);
        for (const { injects } of found) for (const next of injects) found.add(next);
        return found.has(nodes[to]);
      };

      const { add, run, clock } = engineRig();
      const calls = steps.map(() => 0);
      steps.forEach(({ behaviour, takes, owner, ...step }, index) => {
        const behaviours = {
          works: () => clock.sleep(takes),
          throws: () => clock.sleep(takes).then(() => Promise.reject(new Error('boom'))),
          hangs: forever,
          obeys: untilAborted,
        };
        const work = ({ signal }) => (calls[index]++, behaviours[behaviour](signal));
        add(String(index), { ...step, owner: nodes[owner], run: work });
      });
      const report = await run();

      expect(calls).toEqual(steps.map(() => 1));
      expect(report.durationMs).toBeLessThanOrEqual(LIMITS.timeout);
      const ran = new Map(report.steps.map((step) => [Number(step.name), step]));
      const mustPrecede = (a, b, isDeclaredFirst) => {
        if (a.phase !== b.phase) return PHASES.indexOf(a.phase) < PHASES.indexOf(b.phase);
        if (a.priority !== b.priority) return a.priority > b.priority;
        if (a.owner === null || b.owner === null) return a.owner !== null;
        if (a.owner === b.owner) return isDeclaredFirst;
        return reaches(a.owner, b.owner) && !reaches(b.owner, a.owner);
      };
      steps.forEach((a, i) => {
        const { startMs, durationMs, status } = ran.get(i);
        if (a.behaviour !== 'works') expect(status).not.toBe('ok');
        // What is left of Announce unwinds beside Intake.
        const endMs = Math.min(
          startMs + durationMs,
          a.phase === Phase.Announce ? announceLimit(LIMITS) : Infinity,
        );
        steps.forEach((b, j) => {
          if (mustPrecede(a, b, i < j))
            expect(endMs).toBeLessThanOrEqual(ran.get(j).startMs + 1e-6);
        });
      });
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('with throws injected into every callback, each step runs once and the deadline holds', async () => {
  const shapes = fc.array(stepShape, { maxLength: 12, size: 'max' });
  const faults = fc.array(fc.constantFrom(false, false, false, true), {
    minLength: 1,
    maxLength: 40,
  });
  await fc.assert(
    fc.asyncProperty(shapes, faults, async (steps, throwsAt) => {
      let [turn, thrown] = [0, 0];
      const faulty =
        (callback = () => {}) =>
        (...args) => {
          if (!throwsAt[turn++ % throwsAt.length]) return callback(...args);
          thrown++;
          throw Object.defineProperty(new Error(), 'message', { get: () => JSON.parse('{') });
        };
      const { add, run, engine, clock } = engineRig(
        {},
        {
          emit: faulty(),
          enter: faulty(),
          before: faulty(),
          graph: Object.fromEntries(Object.entries(graph).map(([key, fn]) => [key, faulty(fn)])),
        },
      );
      const nodes = Array.from({ length: NODES }, () => ({}));
      nodes.forEach((node, index) => Object.assign(node, { injects: nodes.slice(index + 1) }));
      const calls = steps.map(() => 0);
      steps.forEach(({ behaviour, takes, owner, ...step }, index) => {
        const work = faulty(() => (behaviour === 'hangs' ? forever() : clock.sleep(takes)));
        add(String(index), {
          ...step,
          owner: nodes[owner],
          run: () => (calls[index]++, work()),
          pending: faulty(() => ['work']),
          giveUp: faulty(),
        });
      });
      const report = await run();

      expect(calls).toEqual(steps.map(() => 1));
      expect(report.durationMs).toBeLessThanOrEqual(LIMITS.timeout);
      expect(String(report)).toContain('Shutdown (manual)');
      if (thrown > 0) expect([engine.failed, report.clean]).toEqual([true, false]);
    }),
    { seed: 1, numRuns: 200 },
  );
});
