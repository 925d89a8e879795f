// The README and the first page, followed as they are written, in a project from `nest new`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import pg from 'pg';
import { freePort } from '../../scripts/free-port.js';
import { startPostgres, startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { run, TIME_LIMIT_MS } from '../support/commands.js';
import { blocksOf, withoutTimes } from '../support/markdown.js';
import { useServer } from '../support/use-server.js';

const folder = mkdtempSync(join(tmpdir(), 'predestroy-'));
const cwd = join(folder, 'shop');
const postgres = useServer(startPostgres);
const redis = useServer(startRedis);

beforeAll(() => {
  const flags = '--skip-install --skip-git --skip-skills --no-observe --no-interactive -p npm';
  run(folder, [resolve('node_modules/.bin/nest'), 'new', 'shop', ...flags.split(' ')]);
}, TIME_LIMIT_MS);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

/** Runs the page's installs, writes its files and builds them. It gives the page's other commands and its log. */
function follow(page) {
  const of = (language) => blocksOf(page, language);
  const commands = of('sh').join('').trim().split('\n');
  for (const command of commands.filter((one) => one.startsWith('npm install'))) {
    run(cwd, command.replace('nestjs-predestroy', process.env.TARBALL).split(' '));
  }
  for (const code of [...of('ts'), ...of('yaml').filter((yaml) => yaml.startsWith('#'))]) {
    writeFileSync(join(cwd, /^(?:\/\/|#) (\S+)\n/.exec(code)[1]), code);
  }
  run(cwd, ['npm', 'run', 'build']);
  return { commands, log: of('text')[0] };
}

/** Places an order, sends SIGTERM, and gives what the service prints from then on. */
async function orderAndTerminate(env = {}) {
  const PORT = await freePort();
  const child = spawn(process.execPath, ['dist/main.js'], {
    cwd,
    env: { ...process.env, KUBERNETES_SERVICE_HOST: undefined, NO_COLOR: '1', PORT, ...env },
  });
  afterTest(() => child.kill('SIGKILL'));
  const closed = once(child, 'close');
  let output = '';
  await new Promise((resolve, reject) => {
    const take = (chunk) => (output += chunk).includes('successfully started') && resolve();
    for (const stream of [child.stdout, child.stderr]) stream.on('data', take);
    closed.then(() => reject(new Error(output)));
  });
  expect(output).not.toMatch(/WARN|ERROR/);
  // Nest logs that it has started just before it listens.
  const ask = (path, method = 'GET') => fetch(`http://127.0.0.1:${PORT}${path}`, { method });
  while (!(await ask('/ready').catch(() => ({}))).ok) expect(child.exitCode).toBeNull();
  expect((await ask('/orders', 'POST')).status).toBe(201);
  output = '';
  child.kill('SIGTERM');
  expect(await closed).toEqual([0, null]);
  return output;
}

test(
  "the README's example prints the log that follows it",
  async () => {
    const { log } = follow('README.md');
    expect(withoutTimes(await orderAndTerminate())).toBe(withoutTimes(log));
  },
  TIME_LIMIT_MS,
);

test(
  'the first page loses nothing, prints its log, and passes its test and its check',
  async () => {
    const { commands, log } = follow('docs/getting-started.md');
    const env = { DATABASE_URL: postgres.url, REDIS_URL: redis.url };
    expect(withoutTimes(await orderAndTerminate(env))).toBe(withoutTimes(log));

    const [pool, client] = [new pg.Pool({ connectionString: postgres.url }), new Redis(redis.url)];
    afterTest(() => Promise.all([pool.end(), client.quit()]));
    expect((await pool.query('SELECT * FROM orders')).rows).toEqual([
      { id: 1, receipt_sent: true },
    ]);
    expect(await client.lrange('audit', 0, -1)).toEqual(['Sent receipt 1']);

    // The build leaves tests out.
    run(cwd, ['npx', 'tsc', '--noEmit', '--project', writeTypeCheck()]);
    const tests = run(cwd, ['npm', 'test', '--', 'shutdown'], { ...env, NO_COLOR: '1' });
    expect(tests).toMatch(/Tests +1 passed/);
    const check = commands.find((command) => command.includes(' check ')).split(' ');
    expect(run(cwd, check, { ...env, PORT: await freePort() })).toContain('PASS');
  },
  TIME_LIMIT_MS,
);

function writeTypeCheck() {
  const config = { extends: './tsconfig.json', include: ['src'] };
  writeFileSync(join(cwd, 'tsconfig.check.json'), JSON.stringify(config));
  return 'tsconfig.check.json';
}
