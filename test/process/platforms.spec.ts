import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { scratchFolder } from '../support/cleanup.js';
import { fixturePath, launch } from '../support/launch.js';

const NODE = process.execPath;
const UNSHARE = ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'];
const canContain = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'tini', '--version']).status === 0;

/** Gives the first process a root folder of its own, so that the test decides whether `/.dockerenv` exists. */
const ENTER = `root=$1; file=$2; shift 2
mount -t tmpfs none "$root"
for folder in /*/; do mkdir "$root$folder"; mount --rbind "$folder" "$root$folder"; done
touch "$root/$file"
exec chroot "$root" env -C "$PWD" "$@"`;

/** Starts the fixture in a PID namespace, whose first process is `command`. */
function contain(command, config = {}, { env = {}, file = '.dockerenv' } = {}) {
  const enter = ['sh', '-ec', ENTER, 'sh', scratchFolder(), file];
  return launch('contained', config, { env, command: [...UNSHARE, ...enter, ...command] });
}

const timeoutOf = async (app) => Number((await app.waitFor(/^timeout/)).split(' ')[1]);

(canContain ? describe : describe.skip)('in a container (needs tini, and to run `unshare`)', () => {
  test("a slow job is cut, and the hooks run, within Docker's 10 s", async () => {
    const app = contain([NODE], { hasJob: true });
    await app.waitFor(/^timeout/);
    const { pid } = app.child;
    process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGTERM');
    await app.expectExit(1);
    expect(app.said).toContain('buffer written');
    expect(app.output).toMatch(/within 9 s.*cut: export/s);
    expect(app.output.match(/.*Docker.*/g)).toEqual([
      expect.stringMatching(/LOG.* may take 9 s, .* 10 s by default.*raise stop_grace_period/),
    ]);
  });

  test.each([
    ["an init process's child", ['tini', '--', NODE], {}, 9000],
    ['a worker of node:cluster', [NODE], { forks: true }, 9000],
    ["a step of a build's shell", ['sh', '-c', '"$@"; true', 'sh', NODE], {}, 25_000],
    [
      'an orphan in a development container',
      ['tini', '--', 'sh', '-c', '("$@" &); exec sleep 600', 'sh', NODE],
      {},
      25_000,
    ],
  ])('%s gets its default timeout', async (_, command, config, timeout) => {
    expect(await timeoutOf(contain(command, config))).toBe(timeout);
  });

  test("so does npm's script", async () => {
    const folder = scratchFolder();
    const scripts = { start: `exec ${NODE} ${fixturePath('contained')}` };
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ scripts }));
    const npm = ['env', '-u', 'NODE_CHANNEL_FD', 'npm', '--no-update-notifier', '--prefix', folder];
    expect(await timeoutOf(contain([...npm, 'start']))).toBe(9000);
  });

  test.each([
    [{ file: 'other' }, {}, 25_000],
    [{ env: { ECS_CONTAINER_METADATA_URI_V4: 'set' } }, {}, 25_000],
    [{}, { timeout: '20s' }, 20_000],
  ])('with %j and the options %j, Docker is not mentioned', async (container, options, timeout) => {
    const app = contain([NODE], { options }, container);
    expect(await timeoutOf(app)).toBe(timeout);
    expect(app.output).not.toContain('Docker');
  });
});

test.each([
  [
    { FLY_APP_NAME: 'shop' },
    {},
    /LOG.*may take 4\.5 s, since .*Fly\.io.*raise kill_timeout in fly/,
  ],
  [{ pm_id: '0' }, {}, /LOG.*may take 1\.44 s, since .*pm2.*set kill_timeout: 30000/],
  [{ NOMAD_ALLOC_ID: 'x' }, { readinessDelay: '5s' }, /WARN.*may take 25 s, but .*Nomad.* 5 s by/],
  [{ RAILWAY_ENVIRONMENT_ID: 'x' }, {}, /WARN.*may take 25 s, but .*Railway.*DRAINING_SECONDS=30/],
  [
    { K_SERVICE: 'shop' },
    { timeout: '25s' },
    /WARN.*Cloud Run, which kills after 10 s\. Set timeout/,
  ],
  [{ K_SERVICE: 'shop' }, {}, undefined],
])('with %j and %j the start-up says %s', async (env, options, line) => {
  const app = launch('contained', { options }, { env });
  await app.waitFor(/^timeout/);
  expect(app.output.match(/.*\[Shutdown\].*/g)).toEqual(
    line ? [expect.stringMatching(line)] : null,
  );
});

test('a shutdown with no signal is not hurried for a grace period that is only assumed', async () => {
  const app = launch('contained', { closes: true }, { env: { pm_id: '0' } });
  expect(await timeoutOf(app)).toBe(1440);
  await app.expectExit(0);
  expect(app.output).toContain('Shutting down (close), within 25 s');
});
