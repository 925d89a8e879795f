import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { fixturePath, launch } from '../support/launch.js';
import { isAtLeast } from '../support/packages.js';
import { useServer } from '../support/use-server.js';

const server = useServer(startRedis);
const SHORT = { timeout: '4s', reserve: '2s' };

describe.each(['bullmq', 'bull'])('%s', (name) => {
  async function serve(config = {}) {
    const [queue, redis] = [randomUUID(), { host: '127.0.0.1', port: server.port }];
    const app = launch('jobs', { package: name, queue, redis, ...config });
    const port = await app.ready();
    const client = new Redis(redis);
    afterTest(() => client.quit());
    const get = (path) => fetch(`http://127.0.0.1:${port}/${path}`).then((one) => one.text());
    /** How many jobs are in each state, less the empty states. Both packages use these keys. */
    async function states() {
      const sizes = {};
      for (const state of ['wait', 'active', 'delayed', 'completed', 'failed']) {
        const size = ['wait', 'active'].includes(state) ? 'llen' : 'zcard';
        sizes[state] = (await client[size](`bull:${queue}:${state}`)) || undefined;
      }
      // BullMQ 4 keeps a marker for delayed jobs in the list of waiting ones.
      return sizes.delayed ? { ...sizes, wait: undefined } : sizes;
    }
    return { app, get, states, step: `${name} ${queue}` };
  }

  async function terminateIn(kind, config) {
    const rig = await serve(config);
    await rig.get(`add/${kind}`);
    await rig.app.waitFor(`began ${kind}`);
    rig.app.kill();
    return rig;
  }

  test('a job that its hook stops saves its place, and does not run again', async () => {
    const config = { options: SHORT, hasHook: true, closes: true };
    const { app, states } = await terminateIn('export', config);
    await app.expectExit(0);
    app.expectOrder('saved cursor', 'phase drain', 'closing redis');
    expect(await states()).toEqual(name === 'bull' ? { completed: 1 } : { delayed: 1 });
    expect(app.report).toMatchObject({ handedBack: [], stopFirst: { providers: ['Work'] } });
  });

  test('the drill counts a running job once', async () => {
    const redis = { host: '127.0.0.1', port: server.port };
    const config = {
      package: name,
      queue: randomUUID(),
      redis,
      options: SHORT,
      hasHook: true,
      adds: 'export',
    };
    const command = ['drill', '--', process.execPath, fixturePath('jobs')];
    const { stdout } = await cli(command, { FIXTURE: JSON.stringify(config) });
    expect(stdout).toMatch(/^Running +job \S+, Work\.run at the signal$/m);
    expect(stdout).toMatch(/^Note: .* stopFirst: \[Work\], .* \[stopped-by-hook\]$/m);
  });

  test('a job that fails after that hook is handed back, and has timed out', async () => {
    const { app, states, step } = await terminateIn('fails', { options: SHORT, hasHook: true });
    await app.expectExit(1);
    expect(await states()).toEqual({ wait: 1 });
    const failed = app.report.steps.filter(({ status }) => status !== 'ok');
    expect(failed).toMatchObject([{ name: step, status: 'timed-out' }]);
    expect(app.report.stopFirst).toBeUndefined();
  });

  test('a job that ends in its last seconds is done once, and is no failure', async () => {
    const config = { options: { timeout: '8s' }, hasHungSource: true };
    const { app, states, step } = await terminateIn('mail', config);
    await app.waitFor('done mail');
    await app.exit;
    expect(await states()).toEqual({ completed: 1 });
    expect([app.step(step).status, app.report.handedBack]).toEqual(['ok', []]);
  });

  test('a job is handed back through a client whose provider has had its turn', async () => {
    const { app, states } = await terminateIn('held', { options: SHORT, hasHungCommand: true });
    await app.expectExit(1);
    app.expectOrder('closing redis', 'phase drain');
    expect(await states()).toEqual({ wait: 1 });
    expect(app.report.steps.filter((step) => step.name.startsWith('running calls'))).toEqual([]);
  });

  test('the queue is consumed until the job that a request awaits is done, and no further', async () => {
    const { app, get, states } = await serve({ options: { readinessDelay: '1s' } });
    await get('add/held');
    await app.waitFor('began held');
    const answer = get('await/report');
    await app.waitFor('awaiting report');
    await app.terminateUntil('announce');
    app.open('held');
    expect(await answer).toBe('report');
    await app.settle();
    await get('add/late');
    await app.expectExit(0);
    expect([await states(), app.report.clean]).toEqual([{ completed: 2, wait: 1 }, true]);
  });

  const ifItResumes = name === 'bull' || isAtLeast(name, '5.45') ? test : test.skip;

  ifItResumes.each([
    ['is idle', []],
    ['has a job in hand', ['held']],
  ])(
    'a consumer that has stopped, and %s, fetches again for a job that is awaited',
    async (_, inHand) => {
      const { app, get, states } = await serve({ concurrency: 2, closes: true });
      for (const kind of inHand) await get(`add/${kind}`).then(() => app.waitFor(`began ${kind}`));
      const answer = get('later/report');
      await app.waitFor('began request');
      await app.terminateUntil('intake');
      if (name === 'bull') await app.waitFor('stopped fetching');
      app.open('request');
      if (name === 'bullmq' && !isAtLeast(name, '5.81')) app.open('held');
      expect(await answer).toBe('report');
      app.open('held');
      await app.expectExit(0);
      expect([await states(), app.report.clean]).toEqual([{ completed: 1 + inHand.length }, true]);
    },
  );

  ifItResumes(
    'a job that was fetched for a request, and outlasts its time, is handed back',
    async () => {
      const { app, get, states } = await serve({ options: SHORT });
      const answer = get('later/held').catch(() => 'reset');
      await app.waitFor('began request');
      await app.terminateUntil('intake');
      if (name === 'bull') await app.waitFor('stopped fetching');
      app.open('request');
      expect(await answer).toBe('reset');
      await app.expectExit(1);
      expect(await states()).toEqual({ wait: 1 });
    },
  );
});
