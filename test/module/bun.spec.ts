// Runs only if BUN names the program.
import { expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';

const { BUN } = process.env;

(BUN ? test : test.skip).each(['express', 'fastify'])(
  'on Bun and %s, a request and the call that it leaves finish before the database closes',
  async (platform) => {
    const app = launch('bun', { platform }, { command: [BUN] });
    const response = fetch(`http://127.0.0.1:${await app.ready()}/`);
    await app.waitFor('began request');
    await app.terminateUntil('intake');
    app.open('request');
    expect(await (await response).text()).toBe('request');
    await app.waitFor('phase drain');
    await app.settle();
    app.open('mail');
    await app.expectExit(0);
    app.expectOrder('runs on Bun', 'wrote request', 'wrote mail', 'database closed');
    expect([app.report.clean, app.stderr]).toEqual([true, '']);
  },
);
