import { interleave, judge, pluck, runApp, spread } from './measure.js';

const TIMEOUT_MS = 4000;

export default async function () {
  const { ours } = await interleave(5, ['ours'], () => runApp('abandoned', 1_000_000, TIMEOUT_MS));
  judge('A shutdown that abandons 1,000,000 tasks, ms', pluck(ours, 'ms'), TIMEOUT_MS, 0);
  console.log(`Its peak resident memory: ${spread(pluck(ours, 'mb'), 0)} MB`);
}
