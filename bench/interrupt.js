import { setTimeout } from 'node:timers/promises';
import { keepAliveAgent, send } from '../dist/esm/cli/index.js';
import { interleave, judge, spread, startApp } from './measure.js';

export default async function () {
  const { ours, bare } = await interleave(7, ['ours', 'bare'], async (variant) => {
    const app = startApp('interrupt', variant);
    const url = new URL(`http://127.0.0.1:${await app.next()}`);
    await send(url, { agent: keepAliveAgent(url) });
    await setTimeout(2000);
    const signalledAt = performance.now();
    app.child.kill('SIGINT');
    await app.exited;
    return performance.now() - signalledAt;
  });
  console.log(`bare: ${spread(bare, 0)} ms`);
  judge('SIGINT with a quiet keep-alive connection, ms', ours, 200, 0);
}
