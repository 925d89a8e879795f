import { describe, expect, test } from '@jest/globals';
import { stepNamed } from '../../test/support/app-rig.js';
import { forever } from '../../test/support/deferred.js';
import { stepOf } from '../../test/support/engine-rig.js';
import { shutdownRig } from '../../test/support/shutdown-rig.js';
import { Entry } from '../tracking/entry.js';
import { InFlight } from '../tracking/in-flight.js';
import { Phase } from './phase.js';

const everySecondUntil = (seconds) => Array.from({ length: seconds }, (_, n) => 1000 * (n + 1));

/** A pod with a server. `requests` are the times at which they come, if the server still listens then. */
function pod(requests, limits = {}, occasion = 'deploy') {
  const rig = shutdownRig({ readinessDelay: 5000, ...limits });
  const { clock, run } = rig;
  const seen = {};
  const work = new InFlight();
  const stop = () => void (seen.closedAt = clock.now());
  run.sources.add({ name: 'http', phase: Phase.Intake, work, stop });
  const shutdown = rig.trigger(occasion, { kind: occasion === 'crash' ? 'crash' : 'manual' });
  for (const at of requests) {
    clock.after(at, () => seen.closedAt ?? shutdown.traffic.arrive()('POST /orders'));
  }
  const end = async () => ({ ...(await clock.run(shutdown.run())), ...seen });
  return { ...rig, work, shutdown, end };
}

describe('after the readiness delay', () => {
  test.each([
    ['no request', [], 5000],
    ['traffic that ends in time', [1000, 3000], 5000],
    ['traffic for 9 s', everySecondUntil(9), 11_000],
    ['a pause of just under 2 s', [4000, 5990], 7990],
    ['traffic that ends 2 s before the limit', everySecondUntil(10).concat(10_480), 12_480],
  ])('with %s, the listeners close when it has ended', async (_, requests, closedAt) => {
    const report = await pod(requests).end();
    expect(report).toMatchObject({ closedAt, clean: true });
    expect(report.lastRequestMs).toBe(requests.at(-1));
  });

  test('a pause of more than 2 s ends the wait', async () => {
    expect(await pod([4000, 6010]).end()).toMatchObject({ closedAt: 6000, lastRequestMs: 4000 });
  });

  test.each([
    [{}, 12_500],
    [{ timeout: 60_000, reserve: 10_000 }, 30_000],
    [{ reserve: 13_000 }, 8000],
    [{ readinessDelay: 15_000 }, 15_000],
  ])('with %j, traffic that goes on is named at %i ms, and fails nothing', async (limits, ms) => {
    const report = await pod(everySecondUntil(40), limits).end();
    expect(report).toMatchObject({ closedAt: ms, clean: false, failed: false });
    expect(report.work).toEqual([{ name: 'POST /orders', count: 1, cause: 'still-arriving' }]);
  });

  test('a request counts from its arrival, however long it takes', async () => {
    const { clock, shutdown, end } = pod([]);
    clock.after(4500, () => shutdown.traffic.arrive());
    expect(await end()).toMatchObject({ closedAt: 6500, lastRequestMs: 4500, clean: true });
  });

  test.each([
    ['its answer', (traffic, end) => end()],
    ['terminus', (traffic, end) => (traffic.noteHealthCheck(), end('GET /live'))],
  ])('a request stops counting once %s shows it to be a health check', async (_, show) => {
    const { clock, shutdown, end } = pod([1000]);
    clock.after(4990, () => {
      const ended = shutdown.traffic.arrive();
      clock.after(30, () => show(shutdown.traffic, ended));
    });
    const { closedAt, lastRequestMs } = await end();
    expect([closedAt <= 5040, lastRequestMs]).toEqual([true, 1000]);
  });

  test("the kubelet's probe of a terminus route does not hide an open request", async () => {
    const { clock, shutdown, end } = pod([]);
    const { traffic } = shutdown;
    clock.after(4500, () => traffic.arrive());
    clock.after(4600, () => (traffic.arrive(true), traffic.noteHealthCheck()));
    expect(await end()).toMatchObject({ closedAt: 6500, lastRequestMs: 4500 });
  });

  test('a hook in Announce keeps its limit', async () => {
    const { run, end } = pod(everySecondUntil(9));
    run.steps.add(stepOf('leave', { phase: Phase.Announce, isHook: true, run: forever }));
    const report = await end();
    expect(stepNamed(report, 'leave').error.message).toBe('timed out after 5 s');
    expect(report.closedAt).toBe(11_000);
  });

  test("a request in a rehearsal's pause is no traffic", async () => {
    const { run, clock, shutdown, end } = pod([]);
    const send = () => clock.sleep(100).then(() => shutdown.traffic.arrive()('GET /'));
    run.rehearsal = { hold: send };
    const { clean, lastRequestMs } = await end();
    expect([clean, lastRequestMs]).toEqual([true, undefined]);
  });

  test('the plan has both limits', () => {
    const { run, shutdown } = pod([]);
    run.steps.add(stepOf('leave', { phase: Phase.Announce, isHook: true }));
    expect(shutdown.plan().phases[0].steps).toMatchObject([
      { name: 'leave', limitMs: 5000 },
      { name: 'readiness delay', limitMs: 12_500 },
    ]);
  });
});

test('with a delay of 0, traffic holds nothing and is not reported', async () => {
  const { run, clock, end } = pod([100], { readinessDelay: 0 });
  run.steps.add(stepOf('leave', { phase: Phase.Announce, run: () => clock.sleep(200) }));
  const report = await end();
  expect([report.closedAt, report.clean, report.lastRequestMs]).toEqual([200, true, undefined]);
});

describe('after a crash', () => {
  test.each([
    [4990, 'ok'],
    [5010, 'timed-out'],
  ])('a request of %i ms ends as %s', async (ms, status) => {
    const { clock, work, end } = pod([], {}, 'crash');
    clock.after(ms, work.begin('GET /slow'));
    expect(stepNamed(await end(), 'http').status).toBe(status);
  });

  test("the request's own call does not get a second fifth of timeout", async () => {
    const { work, calls, end } = pod([], {}, 'crash');
    work.begin('GET /crash');
    const call = new Entry('Routes.crash', { provider: {}, isUndeclared: true });
    calls.follow = () => [call];
    expect((await end()).durationMs).toBeLessThan(6200);
  });

  test('a job keeps its time', async () => {
    const { clock, run, end } = pod([], {}, 'crash');
    const work = new InFlight();
    run.sources.add({ name: 'queue', phase: Phase.Announce, work });
    clock.after(15_000, work.begin('job'));
    expect(stepNamed(await end(), 'queue').status).toBe('ok');
  });
});
