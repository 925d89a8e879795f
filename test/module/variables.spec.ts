import { expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ShutdownModule, ShutdownService } from '../../src/index.js';
import { start } from '../support/app-rig.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';

function setVariables(variables) {
  Object.assign(process.env, variables);
  afterTest(() => Object.keys(variables).forEach((name) => delete process.env[name]));
}

test('the environment overrides the code, and the start-up says so', async () => {
  setVariables({ PREDESTROY_TIMEOUT: '40s', PREDESTROY_READINESS_PATH: '/a\u001b' });
  const { shutdown, logged } = await start({}, { timeout: '10s' });
  expect(shutdown.plan().timeoutMs).toBe(40_000);
  expect(logged.log).toContain(
    'The environment overrides options: PREDESTROY_READINESS_PATH=/a\\u001b, PREDESTROY_TIMEOUT=40s',
  );
});

test.each([
  [
    'forRootAsync()',
    () => ShutdownModule.forRootAsync({ useFactory: async () => ({ runningCalls: true }) }),
  ],
  ['no forRoot()', () => ShutdownModule],
])('with %s it switches the wrappers off before any provider is built', async (_, module) => {
  setVariables({ PREDESTROY_RUNNING_CALLS: 'false', PREDESTROY_RESERVE: '1s' });
  class Mail {
    async send() {}
  }
  const { send } = Mail.prototype;
  const app = await Test.createTestingModule({ imports: [module()], providers: [Mail] }).compile();
  afterTest(() => app.close());
  expect(Mail.prototype.send).toBe(send);
  expect(app.get(ShutdownService).plan().reserveMs).toBe(1000);
});

test('an unknown variable fails the start-up, also with no logger', async () => {
  const app = launch(
    'http',
    { appOptions: { logger: false } },
    { env: { PREDESTROY_TIMOUT: '5s' } },
  );
  await app.expectExit(1);
  expect(app.stderr).toContain('PREDESTROY_TIMOUT, which sets no option');
});
