// Sends SIGTERM to the sample under load, with ShutdownModule and without, and counts what was lost.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { renderResult } from '../dist/esm/cli/index.js';
import { findProgram, startRedis } from '../scripts/servers.js';
import { rehearse } from './rehearse.js';

const RUNS = { 'With ShutdownModule': 'main', 'With enableShutdownHooks() alone': 'stock-main' };

const { DATABASE_URL, REDIS_URL } = process.env;
const folder = mkdtempSync(join(tmpdir(), 'predestroy-demo-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
const redis = !REDIS_URL && findProgram('redis-server') ? await startRedis() : undefined;
const env = {
  DATABASE_URL,
  PGLITE_DIR: folder,
  REDIS_URL: REDIS_URL || redis?.url,
  PREDESTROY_READINESS_DELAY: '750ms',
};

console.log(`Database: ${DATABASE_URL ? 'PostgreSQL at DATABASE_URL' : 'embedded PGlite'}`);
console.log(
  env.REDIS_URL
    ? `Redis: ${redis ? 'a redis-server started for the demo' : 'at REDIS_URL'}`
    : 'Redis: no REDIS_URL, and no redis-server on PATH, so the demo runs without the cache',
);

const totals = {};
try {
  for (const [title, entry] of Object.entries(RUNS)) {
    console.log(`\n=== ${title} ===\n`);
    const { result, orders } = await rehearse(entry, env, [
      '--rate',
      '100',
      '--warm-up',
      '2s',
      '--lag',
      '500ms',
    ]);
    console.log(renderResult(result));
    const { accepted, lostTasks, lostCalls } = orders;
    const { refused, reset, '5xx': errors } = result.requests;
    totals[title] = {
      accepted,
      'lost tasks': lostTasks,
      'lost un-awaited calls': lostCalls,
      'failed requests': refused + reset + errors,
    };
    if (entry === 'main' && (lostTasks + lostCalls > 0 || !result.passed)) process.exitCode = 1;
  }
  console.log(
    '\nOrders that were acknowledged, and their follow-ups as read back from the database:',
  );
  console.table(totals);
} catch (error) {
  console.error(error.message, error.output ?? '');
  process.exitCode = 1;
} finally {
  await redis?.stop();
}
