import { interleave, judge, ratios, runApp, spread } from './measure.js';

const VARIANTS = ['nestjs-predestroy', 'fastq', 'p-limit', 'p-queue'];

export default async function () {
  for (const count of [100_000, 1_000_000]) {
    const measure = (rounds, quantity) =>
      interleave(rounds, VARIANTS, (variant) => runApp('executor', variant, count, quantity));
    const [time, bytes] = [await measure(7, 'time'), await measure(1, 'bytes')];
    for (const variant of VARIANTS) {
      console.log(
        `${count} tasks, ${variant}: ${spread(time[variant], 0)} ms, ${bytes[variant][0].toFixed(0)} bytes a queued task`,
      );
    }
    judge(`${count} tasks, time / fastq's`, ratios(time['nestjs-predestroy'], time.fastq), 0.67);
    judge(`${count} tasks, bytes / fastq's`, ratios(bytes['nestjs-predestroy'], bytes.fastq), 0.5);
  }
}
