import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';

const FOLLOWS = { timeout: '10m', readinessDelay: '200ms' };

async function started(config) {
  const app = launch('traffic', config);
  const port = await app.ready();
  const send = (method, path, headers = {}) =>
    fetch(`http://127.0.0.1:${port}${path}`, { method, headers }).then(
      async (response) => (await response.text(), response.status),
      () => 'refused',
    );
  /** Sends one request after the other while `goesOn()`, or until one is refused. Gives the different results. */
  async function keepSending(request, goesOn = () => true) {
    const results = new Set();
    for (; goesOn() && !results.has('refused'); await setTimeout(50)) results.add(await request());
    return [...results];
  }
  return { app, send, keepSending, order: () => send('POST', '/orders/17?token=secret') };
}

/** Begins the shutdown. A listener holds it until the first request, so that no short delay ends before that. */
async function underTraffic(config) {
  const service = await started({ listener: 'sleeps', ...config });
  await service.app.terminateUntil('announce');
  await service.order();
  service.app.open('sleep');
  return service;
}

/** A load balancer is late by a time, so this is no guess at how long something takes. */
function forMs(ms) {
  const endsAt = performance.now() + ms;
  return () => performance.now() < endsAt;
}

test.each(['express', 'fastify'])(
  'on %s, a late load balancer is served, while health checks hold nothing',
  async (platform) => {
    const options = { ...FOLLOWS, readinessPath: '/ready' };
    const { app, send, keepSending, order } = await underTraffic({ platform, options });
    const agents = ['kube-probe/1.33', 'ELB-HealthChecker/2.0', 'GoogleHC/1.0', 'Envoy/HC'];
    const checks = [
      ...agents.map((agent) => () => send('GET', '/plain', { 'user-agent': agent })),
      ...['/alive', '/ready', '/own'].map((path) => () => send('GET', path)),
    ].map((check) => keepSending(check));
    expect(await keepSending(order, forMs(1000))).toEqual([201]);
    // The checks go on until they are refused, so one that counted would hold the shutdown for five minutes.
    const firsts = (await Promise.all(checks)).map(([first]) => first);
    expect(firsts).toEqual([200, 200, 200, 200, 200, 503, 503]);
    await app.expectExit(0);
    expect(app.report.lastRequestMs).toBeGreaterThan(500);
    expect(app.output).toMatch(/The last request came [\d.]+ m?s into the shutdown.*all clean/s);
  },
);

test('requests that still arrive at the limit are named by their route, and leave the exit code', async () => {
  const options = { timeout: '3s', readinessDelay: '200ms' };
  const { app, send, keepSending } = await underTraffic({ options });
  const headers = { 'user-agent': 'HealthyMeals/2.0' };
  await keepSending(() => send('POST', '/orders/17?token=secret', headers));
  await app.expectExit(0);
  expect(app.output).toMatch(/WARN.*POST \/orders\/:id: requests were still .* Raise timeout/);
  expect(app.output).toMatch(/WARN.*steps; still arriving: POST \/orders\/:id\n/);
});

test('a handler that blocks the event loop is no pause in the traffic', async () => {
  const { app, send, order } = await underTraffic({ options: FOLLOWS });
  const blocking = send('POST', '/block');
  await app.waitFor('blocking');
  expect([await order(), await blocking, await order()]).toEqual([201, 201, 201]);
});

test("a signal listener that sleeps is served beyond the time of Announce's hooks", async () => {
  const config = { listener: 'sleeps', options: { timeout: '8s' } };
  const { app, keepSending, order } = await started(config);
  await app.terminateUntil('announce');
  expect(await keepSending(order, forMs(1800))).toEqual([201]);
  app.open('sleep');
  await app.expectExit(0);
  expect(app.report.clean).toBe(true);
});

test('a signal listener that sleeps too long is named if requests still arrive', async () => {
  const config = { listener: 'sleeps', options: { timeout: '2s' } };
  const { app, keepSending, order } = await started(config);
  await app.terminateUntil('announce');
  await keepSending(order);
  app.open('sleep');
  await app.expectExit(0);
  expect(app.report.work).toMatchObject([{ cause: 'still-arriving' }]);
});

test.each([
  ['closes', { timeout: '10m', readinessDelay: '1500ms' }],
  ['never closes', { timeout: '5s' }],
])('the watchdog of a listener that %s waits for the hooks, with %j', async (listener, options) => {
  const { app } = await started({ listener, watchdogMs: 1200, options });
  app.kill();
  await app.expectExit(7);
  expect(app.said).toContain('database closed');
});
