import { setTimeout } from 'node:timers/promises';
import { keepAliveAgent, send } from '../dist/esm/cli/index.js';
import { interleave, spread, startApp } from './measure.js';

const VARIANTS = [
  'nestjs-predestroy',
  'server.close()',
  'http-terminator',
  'http-graceful-shutdown',
];
const [ROUNDS, CLIENTS, MOST_REQUESTS] = [10, 80, 5000];

/** Sends on one connection until a request fails, and gives how. */
async function busyClient(url, thinkMs) {
  const agent = keepAliveAgent(url);
  for (let sent = 0; sent < MOST_REQUESTS; sent++) {
    const { outcome } = await send(url, { agent });
    if (outcome !== 'answered') return outcome;
    if (thinkMs > 0) await setTimeout(thinkMs);
  }
}

export default async function () {
  const samples = await interleave(ROUNDS, VARIANTS, async (variant) => {
    const app = startApp('keep-alive', variant);
    const url = new URL(`http://127.0.0.1:${await app.next()}`);
    const clients = Array.from({ length: CLIENTS }, (_, index) =>
      busyClient(url, index % 2 ? index / 2 : 0),
    );
    await setTimeout(700);
    app.child.kill();
    const endings = await Promise.race([
      Promise.all(clients),
      setTimeout(10_000, undefined, { ref: false }),
    ]);
    await app.stop();
    return (endings ?? (await Promise.all(clients))).filter((ending) => ending !== 'refused')
      .length;
  });
  for (const [variant, resets] of Object.entries(samples)) {
    console.log(
      `${variant}: ${resets.reduce((a, b) => a + b)} resets in ${ROUNDS} shutdowns; each ${spread(resets, 0)}`,
    );
  }
}
