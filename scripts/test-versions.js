// Runs the tests of the integrations on the sets in test/versions.js, or on those that are named. With
// `--latest`, the packages of a set get their newest release. With `--install-only`, no test runs.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import { SETS } from '../test/versions.js';
import { installSet } from './install-set.js';

const { values, positionals } = parseArgs({
  options: { latest: { type: 'boolean' }, 'install-only': { type: 'boolean' } },
  allowPositionals: true,
});
const chosen = positionals.length > 0 ? positionals : Object.keys(SETS);

/** Each package has its part of the consumers' suite, or a suite of its own, or both. */
function suitesOf(set) {
  if (set.startsWith('vendure')) return ['vendure'];
  if (set.startsWith('confluent')) return ['consumers.services', 'confluent-kafka', 'kafka/'];
  const own = set === 'too-old' ? [] : Object.keys(SETS[set]).map((name) => `/${name}.services`);
  if ('bullmq' in SETS[set]) own.push('jobs.services');
  return ['consumers.services', 'last-words.services', ...own];
}

const failed = chosen.filter((set) => {
  console.log(`== ${set}: ${values.latest ? 'the newest releases' : JSON.stringify(SETS[set])}`);
  const env = { ...process.env, NEST: '11', PACKAGES: installSet(set, values) };
  if (values['install-only']) return false;
  const jest = ['--no-watchman', '--selectProjects', 'services', '--testPathPatterns'];
  const args = ['run', '--silent', 'jest', '--', ...jest, ...suitesOf(set)];
  return spawnSync('npm', args, { env, stdio: 'inherit' }).status !== 0;
});
if (failed.length > 0) throw new Error(`These sets failed: ${failed.join(', ')}`);
