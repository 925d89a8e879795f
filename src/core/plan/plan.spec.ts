import { expect, test } from '@jest/globals';
import { graph, LIMITS, stepOf } from '../../../test/support/engine-rig.js';
import { Phase } from '../phase.js';
import { createPlan } from './plan.js';

const db = {};
const plan = createPlan(
  [
    stepOf('Db.close', { owner: db }),
    stepOf('Orders.stop', { owner: { injects: [{ injects: [db] }] }, timeout: 2000 }),
    stepOf('first', { priority: 5 }),
    stepOf('"] --> x\n', { phase: Phase.Announce }),
  ],
  graph,
  LIMITS,
);

test('as text it gives the order, the reasons and the limits', () => {
  expect(
    String(plan)
      .replace(/(\S) +/g, '$1 ')
      .split('\n'),
  ).toEqual([
    'Shutdown plan: timeout 20 s, reserve 5 s, readiness delay 0 ms',
    'announce',
    '  "] --> x\\u000a up to 4 s',
    'intake (no steps)',
    'drain (no steps)',
    'flush (no steps)',
    'close',
    '  first up to 18.33 s, priority 5',
    '  Orders.stop up to 2 s',
    '      after first (higher priority)',
    '  Db.close up to 18.33 s',
    '      after Orders.stop (injects it)',
    'final (no steps)',
  ]);
});

test('as JSON it is the same data', () => {
  expect(JSON.parse(JSON.stringify(plan)).phases[4].steps[2]).toEqual({
    id: 3,
    name: 'Db.close',
    priority: 0,
    limitMs: 18_333,
    waitsFor: [{ id: 2, name: 'Orders.stop', why: 'injection' }],
  });
});

test('as Mermaid a name stays text', () => {
  const lines = plan.toMermaid().split('\n');
  expect(lines).toContain('    s0["#34;#93; --#62; x#10;<br>up to 4 s"]');
  expect(lines).toContain('    s2 -->|injection| s3');
  expect(lines).toContain('  announce ==> close');
});
