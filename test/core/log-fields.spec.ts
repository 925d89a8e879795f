import { describe, expect, test } from '@jest/globals';
import { launch } from '../support/launch.js';
import { isAtLeast } from '../support/packages.js';
import { testSinceNest } from '../support/since.js';

const FORGED = '%s "}\n{"clean":true';
const TROUBLE = { failingHook: FORGED, options: { timeout: '1s' } };

async function shutDown(config, code) {
  const app = launch('logged', config);
  await app.ready();
  app.kill();
  await app.expectExit(code);
  const lines = app.output
    .split('\n')
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));
  return { lines, events: lines.filter((line) => 'event' in line), output: app.output };
}

describe.each([
  // An older JSON logger has no place for fields.
  ...(isAtLeast('@nestjs/core', '11.1.4')
    ? [
        ['json', 'message'],
        ['subclass', 'message'],
      ]
    : []),
  ['pino', 'msg'],
  ['native pino', 'msg'],
])('the logger %s', (logger, text) => {
  test('gets fields on the first and the last line, and on no other', async () => {
    const { events } = await shutDown({ logger }, 0);
    const common = { context: 'Shutdown', reason: 'signal: SIGTERM' };
    expect(events).toMatchObject([
      {
        ...common,
        event: 'shutdown-begin',
        timeoutMs: 25_000,
        [text]: 'Shutting down (signal: SIGTERM), within 25 s',
      },
      {
        ...common,
        event: 'shutdown-end',
        [text]: expect.stringMatching(/all clean$/),
        clean: true,
        durationMs: expect.any(Number),
        exitCode: 0,
        failed: [],
        cut: [],
        handedBack: [],
        unansweredConnections: 0,
      },
    ]);
  });

  test('is told what failed, was cut and was left, with names as text and no chart', async () => {
    const { events, output } = await shutDown({ logger, ...TROUBLE }, 1);
    expect(events.slice(1)).toMatchObject([
      {
        level: text === 'msg' ? 40 : 'warn',
        clean: false,
        exitCode: 1,
        failed: [{ name: FORGED.replace('\n', '\\u000a'), status: 'failed', error: 'disk full' }],
        cut: [{ name: 'Mail.send', count: 1 }],
        leftAtExit: { timers: 1, childProcesses: 0, fileOperations: 0 },
      },
    ]);
    expect(output).not.toMatch(/[█▏]/);
  });
});

testSinceNest('11.1.4')('exitCode is the one that the application has set', async () => {
  expect((await shutDown({ logger: 'json', exitCode: 7 }, 7)).events[1].exitCode).toBe(7);
});

testSinceNest('11.1.4')('a process that ends by itself has an exitCode too', async () => {
  const app = launch('logged', { logger: 'json', idles: true, failingHook: 'flush' });
  await app.expectExit(1);
  expect(app.output).toMatch(/"event":"shutdown-end".*"reason":"idle".*"exitCode":1,/);
});

test("Nest's text logger gets prose alone", async () => {
  const { lines, output } = await shutDown({ logger: 'text', ...TROUBLE }, 1);
  expect(output).toMatch(/intake: http .*steps failed or timed out/s);
  expect([lines, output.includes('shutdown-end')]).toEqual([[], false]);
});

test('any other logger gets the summary as one line of text', async () => {
  const { lines } = await shutDown({ logger: 'other', ...TROUBLE }, 1);
  expect(lines.at(-1)).toEqual({
    message: expect.stringMatching(/^Shutdown .*cut: Mail\.send$/),
  });
});
