import { beforeAll, expect, test } from '@jest/globals';
import { bundleFixture } from '../support/bundle-fixtures.js';
import { FIXTURES, launch } from '../support/launch.js';

beforeAll(() => bundleFixture(FIXTURES, 'croner', { minify: true }), 60_000);

const runsOf = (app) => app.said.filter((line) => line.startsWith('began'));

/** Signals during the first run. Later runs end at once. */
async function signalInRun(config) {
  const app = launch('croner.min', { opensAllBut: ['run 1'], ...config });
  await app.waitFor('began run 1');
  await app.terminateUntil('intake');
  return app;
}

test.each([{}, { isFoundLate: true, protect: true }])(
  'with %j the run ends, and no other starts',
  async (config) => {
    const app = await signalInRun(config);
    app.open('request');
    await app.waitFor('request done');
    await app.settle();
    const before = runsOf(app);
    await app.waitFor('tick 2');
    app.open('run 1');
    await app.expectExit(143);
    app.expectOrder('wrote run 1', 'phase drain');
    expect([runsOf(app), app.report.clean]).toEqual([before, true]);
  },
);

test('runs go on until the requests have ended', async () => {
  const app = await signalInRun({});
  await app.waitFor(`wrote run ${runsOf(app).length + 1}`);
});

test('a run that a request asks for still happens', async () => {
  const app = await signalInRun({ triggers: true, protect: true });
  for (const name of ['request', 'run 1']) app.open(name);
  await app.expectExit(143);
  expect(app.said).toContain('wrote run 2');
});

test('without the integration the database closes under the run', async () => {
  const app = await signalInRun({ options: { integrations: { croner: false } } });
  app.open('request');
  await app.expectLossOf('run 1');
});

test("with the module and without, it runs alike, and its owner's stop frees the process", async () => {
  const observe = async (hasModule) => {
    const app = launch('croner', { hasModule, closes: true, opensAllBut: [] });
    await app.waitFor('wrote run 1');
    app.open('close');
    return [await app.exit, await app.waitFor(/^is running/)];
  };
  const [alone, withModule] = await Promise.all([false, true].map(observe));
  expect([withModule, alone]).toEqual([alone, [0, 'is running: true']]);
});

test("the hook of the job's holder may wait for one more run", async () => {
  const app = launch('croner.min', { opensAllBut: [], awaitsRun: true });
  await app.waitFor('wrote run 1');
  app.open('request');
  app.kill();
  await app.expectExit(143);
  app.expectOrder('phase close', 'had a run', 'database closed');
  expect(app.report.clean).toBe(true);
});
