import { describe, expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';

async function started(config) {
  const app = launch('refusals', config);
  const port = await app.ready();
  async function post(path) {
    const response = await fetch(`http://127.0.0.1:${port}/${path}`, { method: 'POST' });
    return [response.status, JSON.parse((await response.text()) || 'null')];
  }
  return { app, post };
}

describe.each(['express', 'fastify'])('on %s, a request whose task is refused', (platform) => {
  test('gets a 503 that tells nothing of the executor, and the log has the cause once', async () => {
    const { app, post } = await started({ platform });
    for (const path of ['full', 'closed', 'full', 'closed']) {
      expect(await post(path)).toEqual([503, { statusCode: 503, message: 'Service Unavailable' }]);
    }
    app.open('task');
    app.kill();
    await app.expectExit(0);
    expect(app.output.match(/(?<=\[TaskExecutor\] .*)A task was refused: \w+ \w+ is \w+/g)).toEqual(
      [
        'A task was refused: TaskExecutor full is full',
        'A task was refused: TaskExecutor closed is shut',
      ],
    );
  });

  test("gets a 503 through the application's own filter", async () => {
    const { post } = await started({ platform, hasFilter: true });
    expect(await post('full')).toEqual([503, { filtered: 'QueueFullError' }]);
    expect(await post('closed')).toEqual([503, { filtered: 'ShuttingDownError' }]);
  });
});

test('a task that fails in normal running is not logged under the context Shutdown', async () => {
  const { app, post } = await started({});
  await post('failing');
  await app.waitForOutput(/\[TaskExecutor\] .*TaskExecutor mail: welcome failed/);
  expect(app.output).not.toContain('[Shutdown]');
});
