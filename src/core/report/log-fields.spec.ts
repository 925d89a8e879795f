import { expect, test } from '@jest/globals';
import { endFields } from './log-fields.js';

test.each([
  [10, 300, 10, 300],
  [11, 301, 10, 300],
])('of %i entries with %i characters, %i with %i are kept', (count, length, kept, keptLength) => {
  const work = Array(count).fill({ name: 'x'.repeat(length), cause: 'unstopped-loop', count: 1 });
  const report = {
    reason: { kind: 'close' },
    steps: [],
    work,
    handedBack: [],
    crashes: [],
    unansweredAddresses: [],
  };
  expect(endFields(report, undefined)).toMatchObject({
    inDoubt: Array(kept).fill({ name: 'x'.repeat(keptLength), cause: 'unstopped-loop' }),
    cut: [],
    exitCode: null,
    leftAtExit: null,
  });
});
