import { describe, expect, test } from '@jest/globals';
import { HTTP1, HTTP2, serve, terminateWithQueue } from '../support/http-clients.js';

/** Sends SIGTERM while `count` requests wait to be accepted, and gives each one's body or error. */
async function terminateWith({ app, port, get }, count, path) {
  const send = () =>
    get(path).then(
      ({ body }) => body,
      (error) => error.code,
    );
  return Promise.all(
    await terminateWithQueue(app, port, () => Array.from({ length: count }, send)),
  );
}

/** The queue may then take minutes, and no client is too slow. */
const PATIENT = { timeout: '10m', http: { idleGrace: '5m' } };

test.each([...HTTP1, ...HTTP2])(
  '%s: a busy process answers every connection that waited to be accepted',
  async (variant) => {
    const server = await serve(variant, { options: PATIENT, turnMs: 20 });
    expect(await terminateWith(server, 30, '/fast')).toEqual(Array(30).fill('ok'));
    await server.app.expectExit(0);
    expect(server.app.report.clean).toBe(true);
    server.app.expectOrder('database closed', 'server closed');
  },
);

describe('express http', () => {
  test('they are served once the listener has closed, so that they cannot keep its queue full', async () => {
    const server = await serve('express http', { options: PATIENT });
    const wasListening = await terminateWith(server, 30, '/listening');
    // The first few are accepted before Intake begins.
    expect(wasListening.slice(10)).toEqual(Array(20).fill('false'));
  });

  test('a queue that outlasts its time is named, and what was accepted is answered', async () => {
    const options = { timeout: '10s', reserve: '7s', http: { idleGrace: '5m' } };
    const server = await serve('express http', { options, turnMs: 50 });
    const outcomes = await terminateWith(server, 60, '/fast');
    const accepted = outcomes.indexOf('ECONNRESET');
    expect(accepted).toBeGreaterThan(0);
    expect(outcomes).toEqual(outcomes.map((_, index) => (index < accepted ? 'ok' : 'ECONNRESET')));
    await server.app.expectExit(1);
    expect(server.app.step('http')).toMatchObject({
      status: 'failed',
      error: expect.stringMatching(/still arriving after 1 s.*readinessDelay/),
    });
  });
});
