// A sample of the random applications of rule.spec.ts, as real processes and ten times as fast.
import { test } from '@jest/globals';
import fc from 'fast-check';
import { IS_LONG, launch } from '../support/launch.js';
import { assertNothingLostInSilence, randomApps, SEED } from '../support/random-apps.js';

const LIMITS = { timeout: 2500, reserve: 625 };
const BATCHES = IS_LONG ? 50 : 4;
const AT_ONCE = 4;

/** Gaps stay as they are: whether one counts as quiet does not depend on `timeout`. */
const faster = (description) =>
  JSON.parse(JSON.stringify(description), (key, value) =>
    /^(ms|ageMs|afterMs|periodMs)$/.test(key) && value > 0 ? 20 + Math.round(value / 10) : value,
  );

async function check(description) {
  const app = launch('random-app', { description, timeout: LIMITS.timeout });
  const record = JSON.parse(await app.waitFor(/^\{/));
  await app.exit;
  try {
    assertNothingLostInSilence(description, { record, report: app.report }, LIMITS, 1000);
  } catch (cause) {
    throw new Error(`${cause.message}\n${JSON.stringify(description)}\n${app.output}`, { cause });
  }
  await app.expectExit(app.report.failed ? 1 : 143);
}

test.each(Array.from({ length: BATCHES }, (_, batch) => SEED + batch))(
  'the random applications of seed %i lose nothing in silence',
  async (seed) => {
    const withWork = randomApps(false).filter(({ works }) => works.length > 1);
    await Promise.all(fc.sample(withWork, { seed, numRuns: AT_ONCE }).map(faster).map(check));
  },
);
