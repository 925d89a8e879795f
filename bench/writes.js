import { interleave, judge, runApp, spread } from './measure.js';

export default async function () {
  for (const socket of ['client', 'accepted']) {
    const { ours, bare } = await interleave(15, ['ours', 'bare'], (variant) =>
      runApp('writes', variant, socket, 2_000_000),
    );
    console.log(
      `a write, ${socket} socket: bare ${spread(bare, 0)} ns, ours ${spread(ours, 0)} ns`,
    );
    const extra = ours.map((nanos, round) => nanos - bare[round]);
    judge(`a write, ${socket} socket, ns more`, extra, 100, 0);
  }
}
