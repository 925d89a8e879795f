import { expect, test } from '@jest/globals';
import { engineRig, graph, stepOf } from '../../../test/support/engine-rig.js';
import { Components } from './components.js';
import { findConflicts } from '../../hooks/conflicts.js';
import { orderBand } from './order.js';
import { Phase, PHASES } from '../phase.js';

test('phases run in order, whatever the priorities', async () => {
  const { add, starts } = engineRig();
  PHASES.forEach((phase, priority) => add(phase, { phase, priority }));
  expect(await starts()).toEqual({
    announce: 0,
    intake: 10,
    drain: 20,
    flush: 30,
    close: 40,
    final: 50,
  });
});

test('a higher priority goes first, even against the injection order', async () => {
  const { add, starts } = engineRig();
  const db = {};
  add('service', { owner: { injects: [db] } });
  add('db', { owner: db, priority: 1 });
  add('late', { owner: {}, priority: -1 });
  expect(await starts()).toEqual({ db: 0, service: 10, late: 20 });
});

test('a provider goes before what it injects through providers with no hook', async () => {
  const { add, starts } = engineRig();
  const db = {};
  add('db', { owner: db });
  add('service', { owner: { injects: [{ injects: [{ injects: [db] }] }] } });
  expect(await starts()).toEqual({ service: 0, db: 10 });
});

test('a step starts when its own predecessors end, not when a level does', async () => {
  const { add, starts, clock } = engineRig();
  const [db, cache] = [{}, {}];
  add('slow', { owner: { injects: [db] }, run: () => clock.sleep(500) });
  add('quick', { owner: { injects: [cache] } });
  add('db', { owner: db });
  add('cache', { owner: cache });
  expect(await starts()).toEqual({ slow: 0, quick: 0, cache: 10, db: 500 });
});

test('a cycle is one group', async () => {
  const { add, starts } = engineRig();
  const db = {};
  const a = { injects: [] };
  const b = { injects: [a, db] };
  a.injects.push(b);
  for (const [name, owner] of Object.entries({ db, a, b, user: { injects: [b] } }))
    add(name, { owner });
  expect(await starts()).toEqual({ user: 0, a: 10, b: 10, db: 20 });
});

test("one owner's steps run in turn, and a step with no owner follows them", async () => {
  const { add, starts } = engineRig();
  const owner = {};
  add('unowned');
  add('first', { owner });
  add('second', { owner });
  add('beside', { owner, concurrent: true });
  expect(await starts()).toEqual({ first: 0, beside: 0, second: 10, unowned: 20 });
});

test('ranks are kept, except that a step moves up before what it injects', async () => {
  const { add, starts } = engineRig();
  const db = {};
  add('db', { owner: db, rank: 0 });
  add('a', { owner: {}, rank: 0 });
  add('b1', { owner: {}, rank: 1 });
  add('b2', { owner: { injects: [db] }, rank: 1 });
  add('c', { owner: {}, rank: 2 });
  add('unranked', { owner: {} });
  expect(await starts()).toEqual({ b2: 0, unranked: 0, a: 10, db: 10, b1: 20, c: 30 });
});

test('a module class follows its providers, except those that it injects', async () => {
  const { add, starts } = engineRig();
  const [service, db] = [{}, {}];
  add('module', { owner: { members: [service, db], injects: [db] }, rank: 0 });
  add('service', { owner: service, rank: 0 });
  add('db', { owner: db, rank: 0 });
  expect(await starts()).toEqual({ service: 0, module: 10, db: 20 });
});

test('a chain 10,000 deep runs from its top to its bottom', async () => {
  const { engine, run } = engineRig();
  const ran = [];
  let owner;
  for (let depth = 0; depth < 10_000; depth++) {
    owner = { injects: owner ? [owner] : [] };
    engine.add(stepOf(`p${depth}`, { owner, rank: depth % 7, run: () => ran.push(depth) }));
  }
  await run();
  expect(ran).toEqual(Array.from({ length: 10_000 }, (_, index) => 9999 - index));
});

test('1,000 providers before 1,000 others take a linear number of edges', () => {
  const many = (make) => Array.from({ length: 1000 }, make);
  const bottom = many(() => ({}));
  const hub = { injects: bottom };
  const top = many(() => ({ injects: [hub] }));
  const steps = [...top, ...bottom].map((owner, index) => stepOf('s', { owner, rank: index >> 9 }));
  let asked = 0;
  const counting = { ...graph, dependenciesOf: (node) => (asked++, graph.dependenciesOf(node)) };
  const vertices = orderBand(steps, counting, new Components(counting));
  expect(vertices.flatMap(({ after }) => after).length).toBeLessThan(4 * steps.length);
  expect(asked).toBe(2001);
});

test('a conflict is a closing hook that a phase or priority puts before its dependent', () => {
  const db = {};
  const service = { injects: [{ injects: [db] }] };
  const conflicts = (dbStep, serviceStep) =>
    findConflicts(
      [
        stepOf('db', { owner: db, ...dbStep }),
        stepOf('service', { owner: service, ...serviceStep }),
      ],
      graph,
    ).map(({ dependency, dependent }) => [dependency.name, dependent.name]);
  expect(conflicts({ priority: 1 }, {})).toEqual([['db', 'service']]);
  expect(conflicts({}, { phase: Phase.Final })).toEqual([['db', 'service']]);
  expect(conflicts({ phase: Phase.Flush }, { priority: 1 })).toEqual([]);
  expect(conflicts({ priority: -1 }, {})).toEqual([]);
});
