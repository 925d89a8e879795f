import { interleave, judge, ratios, runApp, spread } from './measure.js';

export default async function () {
  const cpu = await interleave(11, [100, 1000], (count) => runApp('loops', count));
  for (const count in cpu)
    console.log(`shutdown with ${count} loops: ${spread(cpu[count])} ms of CPU`);
  judge('shutdown, 1000 / 100', ratios(cpu[1000], cpu[100]), 12, 1);
}
