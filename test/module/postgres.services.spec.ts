import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import pg from 'pg';
import { startPostgres } from '../../scripts/servers.js';
import { Swappable } from '../../src/index.js';
import { scratchFolder } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const postgres = useServer(startPostgres);

async function startUnaided(options = {}) {
  const logFile = join(scratchFolder(), 'log');
  const app = launch('unaided', { url: postgres.url, logFile, options });
  const port = await app.ready();
  const echo = async (name) => {
    const body = JSON.stringify({ query: `{ echo(name: "${name}") }` });
    const headers = { 'content-type': 'application/json' };
    return (
      await fetch(`http://127.0.0.1:${port}/graphql`, { method: 'POST', headers, body })
    ).json();
  };
  return { app, echo, logFile };
}

test('Apollo and TypeORM answer through the readiness delay', async () => {
  const { app, echo } = await startUnaided({ timeout: '10m', readinessDelay: '5m' });
  await app.terminateUntil('announce');
  app.open('a');
  expect(await echo('a')).toEqual({ data: { echo: 'a' } });
});

test("they answer through the drain, and pino's last line is the summary", async () => {
  const { app, echo, logFile } = await startUnaided();
  const reply = echo('a');
  await app.waitFor('began a');
  await app.terminateUntil('intake');
  app.open('a');
  expect(await reply).toEqual({ data: { echo: 'a' } });
  await app.waitFor('phase drain');
  await app.settle();
  app.open('a task');
  await app.expectExit(0);
  expect(app.said).toContain('task got a task');
  expect(app.step('TypeOrmCoreModule.onApplicationShutdown').status).toBe('ok');
  const lastLine = readFileSync(logFile, 'utf8').trim().split('\n').at(-1);
  expect(JSON.parse(lastLine).msg).toMatch(/^Shutdown \(signal: SIGTERM\) .* all clean$/);
});

test('a pg pool is swapped 50 times under load, with no failed query', async () => {
  const pools = [];
  const open = () => pools[pools.push(new pg.Pool({ connectionString: postgres.url, max: 3 })) - 1];
  const pool = new Swappable(open(), (old) => old.end());
  const twoQueries = async (current) => {
    await current.query('SELECT pg_sleep(0.002)');
    await current.query('SELECT 1');
  };
  const load = Array.from({ length: 8 }, async () => {
    for (let sent = 0; sent < 5000 && pools.length <= 50; sent++) await pool.use(twoQueries);
  });
  while (pools.length <= 50) {
    await pool.use(twoQueries);
    await pool.swap(open());
  }
  await Promise.all(load);
  await pool.close();
  expect(pools.map(({ ended }) => ended)).toEqual(Array(51).fill(true));
});
