// Runs the tests of the integrations on the sets in test/versions.js, or on those that are named. With
// `--latest`, the packages of a set get their newest release.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { COMPANIONS, SETS } from '../test/versions.js';

const { values, positionals } = parseArgs({
  options: { latest: { type: 'boolean' } },
  allowPositionals: true,
});
const chosen = positionals.length > 0 ? positionals : Object.keys(SETS);

function install(set) {
  // Inside test/nest11, so that all other packages come from there.
  const folder = resolve('test/nest11/.versions', set);
  const companions = Object.keys(SETS[set]).map((name) => COMPANIONS[name]);
  const dependencies = Object.assign({}, SETS[set], ...companions);
  if (values.latest) for (const name in SETS[set]) dependencies[name] = 'latest';
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }));
  // With its peers, a package would bring a second Nest.
  const flags = ['--legacy-peer-deps', '--no-audit', '--no-fund', '--loglevel=error'];
  execFileSync('npm', ['install', '--prefix', folder, ...flags], { stdio: 'inherit' });
  return folder;
}

/** Each package has its part of the consumers' suite, or a suite of its own, or both. */
function suitesOf(set) {
  if (set.startsWith('vendure')) return ['vendure'];
  const own = set === 'too-old' ? [] : Object.keys(SETS[set]).map((name) => `/${name}.services`);
  if ('bullmq' in SETS[set]) own.push('jobs.services');
  return ['consumers.services', 'last-words.services', ...own];
}

const failed = chosen.filter((set) => {
  console.log(`== ${set}: ${values.latest ? 'the newest releases' : JSON.stringify(SETS[set])}`);
  const env = { ...process.env, NEST: '11', PACKAGES: install(set) };
  const jest = ['--no-watchman', '--selectProjects', 'services', '--testPathPatterns'];
  const args = ['run', '--silent', 'jest', '--', ...jest, ...suitesOf(set)];
  return spawnSync('npm', args, { env, stdio: 'inherit' }).status !== 0;
});
if (failed.length > 0) throw new Error(`These sets failed: ${failed.join(', ')}`);
