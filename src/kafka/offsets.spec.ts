import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Offsets } from './offsets.js';

test('the position is the first unfinished offset, with gaps and beyond 2^53', () => {
  const action = fc.record({ pulls: fc.boolean(), gap: fc.bigInt(0n, 5n), which: fc.nat() });
  fc.assert(
    fc.property(
      fc.bigInt(0n, 2n ** 63n - 1000n),
      fc.array(action, { maxLength: 80, size: 'max' }),
      (first, actions) => {
        const offsets = new Offsets(first);
        const unfinished = [];
        let next = first;
        let position = first;
        for (const { pulls, gap, which } of actions) {
          if (pulls || unfinished.length === 0) {
            unfinished.push(next + gap);
            offsets.pulled(next + gap);
            next += gap + 1n;
          } else {
            offsets.finished(unfinished.splice(which % unfinished.length, 1)[0]);
          }
          expect(offsets.position).toBe(unfinished[0] ?? next);
          expect(offsets.position >= position).toBe(true);
          ({ position } = offsets);
        }
      },
    ),
    { seed: 4, numRuns: 200 },
  );
});
