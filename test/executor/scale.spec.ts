import { expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';

async function terminated(scenario, config = {}) {
  const app = launch('scale', { scenario, ...config });
  await app.ready();
  app.kill();
  await app.exit;
  return app;
}

const failuresOf = (app) =>
  app.report.steps.filter(({ status }) => status !== 'ok').map(({ name }) => name);

// Work that hangs is cut after half of this, so a slow machine has two seconds for the rest.
const ROOMY = { timeout: '4s', reserve: '3s' };

test('a minute of queued tasks with no I/O lets the signal and the deadline through', async () => {
  const app = await terminated('busy tasks', { options: ROOMY });
  await app.expectExit(1);
  expect(failuresOf(app)).toEqual(['executor tasks']);
  expect(app.said).toContain('database closed');
});

test.each([true, false])(
  'a hook that blocks past its limit is the one that is named (at once: %s)',
  async (blocksAtOnce) => {
    const app = await terminated('a blocking hook', { blocksAtOnce });
    await app.expectExit(1);
    expect(failuresOf(app)).toEqual(['blocks']);
    expect(app.said).toContain('database closed');
  },
);

test('abandoned tasks that there is no time to save are counted', async () => {
  const app = await terminated('abandoned', { options: ROOMY, executor: { drainTimeout: 0 } });
  await app.expectExit(1);
  expect(app.stderr).toContain('abandoned 5000 of its tasks');
  expect(app.stderr).toMatch(/onAbandoned \(drain\) timed out .*, waiting for forever \(×5000\)/);
  expect(app.said).toContain('database closed');
});

test('repeated failures are summed up', async () => {
  const app = await terminated('failures');
  await app.expectExit(143);
  expect(app.stderr).toContain('19990 more tasks failed. The last was task: bounced 19999');
  expect(app.stderr.length).toBeLessThan(50_000);
});

test('a plan grows no faster than its steps', async () => {
  const app = launch('scale', { scenario: 'a large plan' });
  expect(Number((await app.waitFor(/^bytes/)).slice(6))).toBeLessThan(6000 * 1000);
});

// With quadratic work these would outlast the test.
test.each([
  ['hooks that register hooks', {}],
  ['waiting callers', { executor: { concurrency: 1, queueCapacity: 0 } }],
])('%s take linear time', async (scenario, config) => {
  await (await terminated(scenario, { ...config, options: { timeout: '1h' } })).expectExit(143);
});
