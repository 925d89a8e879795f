import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../scripts/free-port.js';
import { bundleFixture } from '../support/bundle-fixtures.js';
import { scratchFolder } from '../support/cleanup.js';
import { cli } from '../support/cli.js';
import { fixturePath, FIXTURES } from '../support/launch.js';

/** Each finding as `cause: message`. */
async function findings(args, config, command = [process.execPath, fixturePath('timers')]) {
  const { stdout } = await cli([...args, '--json', '--', ...command], {
    FIXTURE: JSON.stringify(config),
  });
  const result = JSON.parse(stdout);
  expect(result).toMatchObject({ passed: true, report: { clean: true } });
  return result.findings.map(({ cause, message }) => `${cause}: ${message}`);
}
const check = (config, command?) => findings(['check'], config, command);
const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const writersLineIn = (file) =>
  readFileSync(file, 'utf8')
    .split('\n')
    .findIndex((line) => line.includes("the writer's line")) + 1;

describe('a repeating timer that nothing stops', () => {
  test('is named with its file, line, period and fix, however it repeats', async () => {
    const kinds = ['Writer', 'Recursive', 'Refreshing', 'Buffered'];
    const line = writersLineIn(fixturePath('timers'));
    const found = await check({ kinds, hasEarlyTimer: true });
    const expected = matching(
      /^timer-never-stopped: .* rxjs\/.*, called from .*\(Buffered\.onModuleInit\), which repeats every 50 ms/,
      /^timer-never-stopped: .*early-timer\.js:\d+, which repeats every 7 s/,
      /^timer-never-stopped: .*timers\.js:\d+ \(Refreshing\), which repeats every 50 ms/,
      /^timer-never-stopped: .*timers\.js:\d+, which repeats every 50 ms/,
      `^timer-never-stopped: .*timers.js:${line} \\(Writer.onModuleInit\\), which repeats every 5 s.*Phase.Flush`,
    );
    expect([found.length, found]).toEqual([5, expect.arrayContaining(expected)]);
  });

  test('is found if the command sets NODE_OPTIONS itself', async () => {
    const command = ['env', 'NODE_OPTIONS=', process.execPath, fixturePath('timers')];
    expect(await check({ kinds: ['Writer'] }, command)).toEqual(matching(/Writer\.onModuleInit/));
  });

  test("in a minified bundle is given by its source, and told from packages' timers", async () => {
    await bundleFixture(FIXTURES, 'timers', { minify: true, sourcemap: true });
    const command = [process.execPath, fixturePath('timers.min')];
    expect(await check({ kinds: ['Writer', 'Harmless', 'Scheduled'] }, command)).toEqual(
      matching(`/timers.js:${writersLineIn(fixturePath('timers'))} `),
    );
  });
});

describe('a repeating timer that a late hook stops', () => {
  const POLLERS = ['IntervalPoller', 'RecursivePoller', 'BusyPoller', 'LoopPoller'];

  test('gets the line for stopFirst, however it is stopped', async () => {
    const found = await check({ kinds: [...POLLERS, 'LastPoller', 'FlagPoller'] });
    expect(found).toEqual(
      matching(
        ...POLLERS.map(
          (name) =>
            `^timer-stopped-late: .*timers.js:\\d+.* every 50 ms until ${name}.onModuleDestroy.*stopFirst: \\[${name}\\]`,
        ),
        /^timer-stopped-late: .*until LastPoller\.onApplicationShutdown.*in an onModuleDestroy/,
        /^timer-never-stopped: .*clear it in onModuleDestroy and set stopFirst: \[FlagPoller\]/,
      ),
    );
  });

  test('is no finding with that line', async () => {
    expect(await check({ kinds: POLLERS, options: { stopFirst: POLLERS } })).toEqual([]);
  });

  test.each([
    ['LoopPoller', 1500],
    ['RecursivePoller', 60_000],
  ])('is found in a %s of %i ms', async (kind, periodMs) => {
    expect(await check({ kinds: [kind], periodMs })).toEqual(matching(`stopFirst: \\[${kind}\\]`));
  });
});

test("timers that are flushed, unref()ed, Node's, a hook's, a worker's or a drained package's are left out", async () => {
  expect(await check({ kinds: ['Flushed', 'Harmless', 'Scheduled'] })).toEqual([]);
});

test('--verbose lists every timer that is left, also one that is no finding', async () => {
  const [brief, verbose] = await Promise.all(
    [[], ['--verbose']].map((flags) =>
      cli(['check', ...flags, '--', process.execPath, fixturePath('timers')], {
        FIXTURE: JSON.stringify({ kinds: ['Writer', 'Harmless'] }),
      }),
    ),
  );
  expect(brief.stdout).toContain('all clean\n\nPASS');
  expect(verbose.stdout).toMatch(
    /all clean\nTimers left at the exit:\n +every 5 s: .*Writer\.onModuleInit\)\n +after 60 s: .*Harmless\.onModuleDestroy\)\n\n/,
  );
});

test('a writer that may flush in its hook is not told to move that hook', async () => {
  const [late, unstopped] = await check({ kinds: ['IntervalPoller', 'FlagPoller'] });
  expect(late).toMatch(/only writes a buffer, leave the hook where it is.* unref\(\)/);
  expect(late).not.toContain('Flush');
  expect(unstopped).toMatch(/a buffer that no hook writes.*If a hook already writes .* unref\(\)/);
});

test('those of a package are not if its integration is off', async () => {
  const options = { integrations: { schedule: false } };
  expect(await check({ kinds: ['Scheduled'], options })).toEqual(
    matching(/timers\.js.*until Scheduled\.clear/, /of cron\/.*until Scheduled\.onModuleDestroy/),
  );
});

test("a signal listener's own time limit is left out", async () => {
  expect(await check({ hasWatchdog: true, options: { timeout: '1s' } })).toEqual(
    matching(/^signal-listener/),
  );
});

test('an application that ends first does not take the timers of another for unstopped', async () => {
  const options = { readinessDelay: 300 };
  expect(await check({ kinds: ['Flushed'], hasSecondApp: true, options })).toEqual([]);
});

describe('a package', () => {
  // Each sets its timer once it has connected, when the application is no longer on the stack.
  const ACME = `
    const stopper = (timer) => () => clearInterval(timer);
    exports.poller = async (ms) => (await null, stopper(setInterval(async () => {}, ms)));
    exports.reaper = async (ms) => (await null, stopper(setInterval(() => {}, ms)));
    exports.idleConnection = async () => (await null, stopper(setTimeout(() => {}, 10000)));
    exports.debounce = () => stopper(setTimeout(() => {}, 10000));
    exports.listener = () => void ['SIGTERM', 'SIGINT'].forEach((signal) => process.on(signal, () => {}));`;

  function checkPackage(config, name = 'acme', args = ['check']) {
    const folder = join(scratchFolder(), 'node_modules', name);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'index.js'), ACME);
    return findings(args, { kinds: ['Client'], acme: join(folder, 'index.js'), ...config });
  }

  test.each([
    [
      'poller',
      true,
      4000,
      [/^timer-stopped-late: .* acme\/index\.js:3,.*stopFirst: \[Client\]\.$/],
    ],
    ['poller', false, 6000, [/^timer-never-stopped: .* acme\/index\.js:3.*that package/]],
    ['reaper', true, 50, []],
    ['reaper', false, 50, []],
    ['idleConnection', false, 0, []],
    [
      'debounce',
      false,
      0,
      [/^timer-pending: .* acme\/index\.js:6.*called from .*Client\.onModuleInit/],
    ],
  ])(
    'with a %s (closed: %s) of %i ms has the findings %j',
    async (uses, closes, periodMs, expected) => {
      expect(await checkPackage({ uses, closes, periodMs })).toEqual(matching(...expected));
    },
  );

  test('whose timer is slower than 5 s has no poller, even if it is seen to await something', async () => {
    const config = { uses: 'poller', closes: true, periodMs: 5001 };
    expect(
      await checkPackage(config, 'acme', [
        'drill',
        '--warm-up',
        '5001',
        '--allow',
        'nothing-running',
      ]),
    ).toEqual([]);
  });

  test.each([
    ['acme', 'shutdown.register'],
    ['@puppeteer/browsers', 'handleSIGTERM: false'],
  ])('%s is named once as a signal listener, with the fix %s', async (name, fix) => {
    expect(await checkPackage({ uses: 'listener' }, name)).toEqual(
      matching(
        `^signal-listener: The package ${name} listens for SIGTERM and SIGINT: .*Client.onModuleInit.*${fix}`,
      ),
    );
  });
});

test.each([
  [
    20_000,
    false,
    [
      /^timer-pending: A timer of 20 s from .*timers\.js:\d+ \(Debounced\.touch\) had not fired.*Phase\.Flush/,
    ],
  ],
  [20_000, true, []],
  // It fires between two requests of one connection, and still is no poller.
  [1, true, []],
])(
  "a write that the drill's traffic has debounced for %i ms (flushed by a hook: %s) has the findings %j",
  async (debounceMs, closes, expected) => {
    const port = await freePort();
    const drill = ['drill', '--url', `127.0.0.1:${port}`, '--warm-up', '300ms', '--lag', '0'];
    expect(await findings(drill, { port, closes, debounceMs })).toEqual(matching(...expected));
  },
);
