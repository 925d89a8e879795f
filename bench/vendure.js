// The instructions that a request to a real application takes, counted by Valgrind's Callgrind. CPU time
// differs by several per cent between two processes of the same code, which is more than is to be measured.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { judge, pluck, ratios, spread, startAppWith } from './measure.js';
import { REQUESTS_PER_VISIT, shop, withShop } from './vendure-shop.js';

/**
 * The visits of each pair's warm-up. With `--predictable`, V8 would optimise in just the same way each time. So
 * the pairs differ, and their spread shows how much the result depends on what V8 has decided.
 */
const WARM_UPS = [240, 260, 280, 300, 320];
const VISITS = 30;

async function instructionsPerRequest(variant, warmUp, args) {
  const folder = mkdtempSync(join(tmpdir(), 'predestroy-'));
  const file = join(folder, 'counts');
  const callgrind = [
    '-q',
    '--tool=callgrind',
    '--instr-atstart=no',
    `--callgrind-out-file=${file}`,
  ];
  const execArgv = [...callgrind, process.execPath, '--predictable', '--expose-gc'];
  const app = startAppWith({ execPath: 'valgrind', execArgv }, 'vendure.cjs', variant, ...args);
  const control = (...flags) =>
    execFileSync('callgrind_control', [...flags, app.child.pid], { stdio: 'ignore' });
  const port = await app.next();
  async function visit(count) {
    for (let index = 0; index < count; index++) await shop(port, index % 5);
  }

  // One full collection or one large function being optimised would outweigh the whole difference. So the
  // first comes before the count, with time to recover from it, and the second is then switched off.
  await visit(warmUp - 60);
  await app.ask('collect');
  await visit(60);
  await app.ask('stop optimising');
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
