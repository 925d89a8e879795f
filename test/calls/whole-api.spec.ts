import { test } from '@jest/globals';
import fc from 'fast-check';
import { shutDownApiApp } from '../support/api-app.js';
import { assertPromisesHold, randomApiApps } from '../support/random-api-apps.js';
import { SEED } from '../support/random-apps.js';

const CASES = Number(process.env.CASES ?? (process.env.LONG === '1' ? 20_000 : 300));

test(`${CASES} random applications on the whole API lose no work that fits, and none in silence`, async () => {
  const holds = fc.asyncProperty(randomApiApps, async (description) =>
    assertPromisesHold(description, await shutDownApiApp(description)),
  );
  await fc.assert(holds, { seed: SEED, numRuns: CASES, includeErrorInReport: true });
}, 3_600_000);
