import { interleave, judge, ratios, runApp, spread } from './measure.js';

export default async function () {
  const { ours, bare } = await interleave(15, ['ours', 'bare'], (variant) =>
    runApp('calls', variant, 'nanos', 2_000_000),
  );
  console.log(`a call: bare ${spread(bare, 0)} ns, ours ${spread(ours, 0)} ns`);
  const extra = ours.map((nanos, round) => nanos - bare[round]);
  judge('a counted call, ns more', extra, 80, 0);

  for (const [quantity, count] of [
    ['heap', 1_000_000],
    ['heap, never settling', 100_000],
  ]) {
    const left = await runApp('calls', 'ours', quantity, count);
    console.log(`${quantity}, after 1, 2 and 3 × ${count} calls: ${left.join(', ')} kB more`);
  }

  const time = await interleave(11, [10_000, 100_000], (count) =>
    runApp('calls', 'ours', 'shutdown', count),
  );
  for (const count in time) console.log(`shutdown with ${count} calls: ${spread(time[count])} ms`);
  judge('shutdown, 100000 / 10000', ratios(time[100_000], time[10_000]), 12, 1);
}
