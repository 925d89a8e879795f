import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { deferred } from '../support/deferred.js';
import { HTTP1, HTTP2, serve } from '../support/http-clients.js';
import { IS_LONG } from '../support/launch.js';

const CLIENTS = 20;
const MOST_REQUESTS = 5000;
/** For each variant and think time: 12 shutdowns in all, or 108. */
const ROUNDS = IS_LONG ? 9 : 1;

/** Sends until it is refused, and gives whatever else went wrong. */
async function busyClient(client, thinkMs, onWarm) {
  for (let sent = 1; sent <= MOST_REQUESTS; sent++) {
    const outcome = await client
      .get('/fast')
      .catch((error) => ({ status: error.code ?? error.message }));
    if (outcome.status !== 200) return outcome.status;
    if (sent === 2) onWarm();
    if (thinkMs > 0) await setTimeout(thinkMs);
  }
  return 'never refused';
}

describe.each([...HTTP1, ...HTTP2])('%s', (variant) => {
  test.each([0, 30])(
    'no request of busy keep-alive clients that think up to %i ms is reset',
    async (thinkMs) => {
      for (let round = 0; round < ROUNDS; round++) {
        const { app, client } = await serve(variant);
        const warm = Array.from({ length: CLIENTS }, () => deferred());
        const endings = warm.map(({ resolve }, index) =>
          busyClient(client(), (thinkMs * (index + 1)) / CLIENTS, resolve),
        );
        await Promise.all(warm.map(({ promise }) => promise));
        app.kill();
        expect(await Promise.all(endings)).toEqual(Array(CLIENTS).fill('ECONNREFUSED'));
        await app.expectExit(0);
      }
    },
    ROUNDS * 20_000,
  );
});
