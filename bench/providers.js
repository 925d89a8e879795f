import { interleave, judge, pluck, ratios, runApp, spread } from './measure.js';

export default async function () {
  const variants = ['ours 300', 'bare 300', 'ours 3000', 'bare 3000'];
  const samples = await interleave(41, variants, (variant) =>
    runApp('providers', ...variant.split(' ')),
  );
  const of = (variant, key) => pluck(samples[variant], key);
  for (const variant of variants) {
    console.log(
      `${variant}: start-up ${spread(of(variant, 'startUp'), 0)} ms, close ${spread(of(variant, 'close'))} ms`,
    );
  }
  for (const [count, most] of [
    [300, 1.05],
    [3000, 1.15],
  ]) {
    judge(
      `start-up with ${count}, ours / bare`,
      ratios(of(`ours ${count}`, 'startUp'), of(`bare ${count}`, 'startUp')),
      most,
    );
  }
  judge('close, 3000 / 300', ratios(of('ours 3000', 'close'), of('ours 300', 'close')), 12, 1);
}
