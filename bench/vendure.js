// The instructions that a request to a real application takes, counted by Valgrind's Callgrind. CPU time
// differs by several per cent between two processes of the same code, which is more than is to be measured.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { judge, pluck, ratios, spread, startAppWith } from './measure.js';
import { REQUESTS_PER_VISIT, shop, withShop } from './vendure-shop.js';

/** The visits of each pair's warm-up. They differ, so that the pairs do not repeat the same run. */
const WARM_UPS = [30, 35, 40, 45, 50];
const VISITS = 15;
/**
 * What V8's optimiser decides moves the count by 5 to 20 % from process to process, so it is switched off. The
 * benchmark `vendure-time` runs with it.
 */
const NODE_FLAGS = ['--predictable', '--no-opt', '--no-deprecation'];
/** About how much slower Node runs while Callgrind counts: 850 ms a request, in place of 20. */
const SLOWDOWN = 40;

async function instructionsPerRequest(variant, warmUp, args) {
  const folder = mkdtempSync(join(tmpdir(), 'predestroy-'));
  const file = join(folder, 'counts');
  const callgrind = [
    '-q',
    '--tool=callgrind',
    '--instr-atstart=no',
    `--callgrind-out-file=${file}`,
  ];
  const execArgv = [...callgrind, process.execPath, ...NODE_FLAGS];
  const app = startAppWith({ execPath: 'valgrind', execArgv }, 'vendure.cjs', variant, ...args);
  const control = (...flags) =>
    execFileSync('callgrind_control', [...flags, app.child.pid], { stdio: 'ignore' });
  const port = await app.next();
  async function visit(count) {
    for (let index = 0; index < count; index++) await shop(port, index % 5);
  }

  await visit(warmUp);
  // Otherwise a request would meet 40 times as many timers as it does at full speed.
  await app.ask({ stretchTimers: SLOWDOWN });
  control('--instr=on');
  await visit(VISITS);
  control('--dump');
  await app.stop();
  const [, count] = /^summary: (\d+)/m.exec(readFileSync(`${file}.1`, 'utf8'));
  rmSync(folder, { recursive: true });
  return count / (VISITS * REQUESTS_PER_VISIT) / 1e6;
}

async function compare(args) {
  const pairs = [];
  for (const warmUp of WARM_UPS) {
    const [ours, bare] = await Promise.all(
      ['ours', 'bare'].map((variant) => instructionsPerRequest(variant, warmUp, args)),
    );
    console.log(`ours ${ours.toFixed(2)}, bare ${bare.toFixed(2)}: ${(ours / bare).toFixed(3)}`);
    pairs.push({ ours, bare });
  }
  console.log(`bare ${spread(pluck(pairs, 'bare'), 2)} million instructions a request`);
  judge('ours / bare', ratios(pluck(pairs, 'ours'), pluck(pairs, 'bare')), 1.02);
}

export default () => withShop(compare);
