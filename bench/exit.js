import { interleave, judge, spread, startApp } from './measure.js';

export default async function () {
  const { ours, bare } = await interleave(21, ['ours', 'bare'], async (variant) => {
    const app = startApp('exit', variant);
    await app.next();
    app.child.kill();
    // Both processes read the system's monotonic clock.
    const [workEndedAt, exitedAt] = await Promise.all([
      app.next(),
      app.exited.then(() => process.hrtime.bigint()),
    ]);
    return Number(exitedAt - BigInt(workEndedAt)) / 1e6;
  });
  console.log(`process.exit(): ${spread(bare)} ms; ours: ${spread(ours)} ms`);
  judge(
    'ms more',
    ours.map((ms, round) => ms - bare[round]),
    20,
    1,
  );
}
