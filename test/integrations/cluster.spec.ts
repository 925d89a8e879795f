import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';

async function withUpload(config = {}) {
  const app = launch('cluster', config);
  const upload = request({
    host: '127.0.0.1',
    port: await app.ready(),
    method: 'POST',
    agent: false,
  });
  const status = once(upload, 'response').then(
    ([response]) => response.resume().statusCode,
    (error) => error.code,
  );
  upload.write('a');
  await app.waitFor('began upload');
  return { app, finish: () => (upload.end(), status) };
}

async function terminateWorker({ app }) {
  process.kill(Number((await app.waitFor(/^worker \d/)).split(' ')[1]));
}

async function expectDrained({ app, finish }, reason) {
  await app.waitFor('phase intake');
  expect(await finish()).toBe(201);
  await app.exit;
  app.expectOrder('wrote a', 'database closed', 'worker exits with 0');
  expect(app.report).toMatchObject({ clean: true, reason });
}

test.each(['SIGTERM', 'SIGKILL'])('a worker drains when its primary dies of %s', async (signal) => {
  const rig = await withUpload();
  rig.app.kill(signal);
  await expectDrained(rig, { kind: 'disconnect' });
});

test('one that is draining goes on when its primary dies', async () => {
  const rig = await withUpload();
  await terminateWorker(rig);
  await rig.app.waitFor('phase intake');
  rig.app.kill();
  await once(rig.app.child, 'exit');
  await expectDrained(rig, { kind: 'signal' });
});

test.each([false, true])(
  'a message to a primary that has just died is no crash (with an error listener: %s)',
  async (hearsErrors) => {
    const rig = await withUpload({ missesDeath: true, hearsErrors });
    await terminateWorker(rig);
    await rig.app.waitFor('blocked');
    rig.app.kill();
    await expectDrained(rig, { kind: 'signal' });
    expect(rig.app.said.includes('heard EPIPE')).toBe(hearsErrors);
  },
);

test('a primary that forwards the signal outlives its workers', async () => {
  const rig = await withUpload({ forwards: true });
  rig.app.kill();
  await expectDrained(rig, { kind: 'signal' });
  await rig.app.expectExit(0);
});

test('a planned disconnect is no trigger: the worker ends when it has nothing more to do', async () => {
  const app = launch('cluster');
  await app.ready();
  app.open('disconnect');
  await app.expectExit(0);
  expect(app.report.reason).toEqual({ kind: 'idle' });
});

test('a worker whose application has closed exits with its primary, as on Nest alone', async () => {
  const app = launch('cluster', { closes: true });
  await app.ready();
  app.kill();
  await app.exit;
  expect(app.said).toContain('worker exits with 0');
});

test('without the integration the worker exits with no hook', async () => {
  const { app, finish } = await withUpload({ options: { integrations: { cluster: false } } });
  app.kill();
  await app.exit;
  expect(await finish()).toMatch(/ECONNRESET|EPIPE/);
  expect(app.said).not.toContain('database closed');
});
