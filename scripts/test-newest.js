// Runs the differential suites and the integrations on the newest release of Nest, of every integrated package
// and of the compilers. It works in a copy of the project, with no lock file, and leaves this folder as it is.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** These only run the tests, or are not used by them. Every other development dependency gets its newest release. */
const TOOLS = /^(@jest\/|@types\/|jest$|ts-jest$|fast-check$|typescript$|oxlint$|prettier$)/;

// versions.spec.ts is left out, since it holds the docs to the pinned versions.
const SUITES = [
  'differential',
  'integrations/(?!versions)',
  'kafka/',
  'compiled-async',
  'builds',
  'start-up',
];

const cwd = mkdtempSync(join(tmpdir(), 'predestroy-newest-'));
process.on('exit', () => rmSync(cwd, { recursive: true, force: true }));
const npm = (...args) => spawnSync('npm', args, { cwd, stdio: 'inherit' }).status === 0;
const manifestIn = (...path) => JSON.parse(readFileSync(join(...path, 'package.json'), 'utf8'));

const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
for (const file of execFileSync('git', listing, { encoding: 'utf8' }).split('\0')) {
  if (existsSync(file) && file !== 'package-lock.json') cpSync(file, join(cwd, file));
}

const manifest = manifestIn(cwd);
const pinned = { ...manifest.devDependencies };
// An alias such as `undici-6` stands for an old release on purpose.
const names = Object.keys(pinned).filter(
  (name) => !TOOLS.test(name) && !pinned[name].startsWith('npm:'),
);
for (const name of names) manifest.devDependencies[name] = 'latest';
writeFileSync(join(cwd, 'package.json'), JSON.stringify(manifest));

const quietly = ['--no-audit', '--no-fund', '--loglevel=error'];
const isInstalled =
  // Some packages take a while to allow a new major version of their peers.
  npm('install', '--force', ...quietly) &&
  ['test/clients', 'test/nest11'].every((folder) => npm('ci', '--prefix', folder, ...quietly));
if (!isInstalled) throw new Error('The newest releases could not be installed.');

const jest = ['run', '--silent', 'jest', '--', '--no-watchman', '--testPathPatterns', ...SUITES];
const results = [
  npm(...jest, '--selectProjects', 'unit', 'process'),
  npm(...jest, '--selectProjects', 'services'),
  npm('run', '--silent', 'test:versions', '--', '--latest', 'vendure-newest', 'confluent-newest'),
];

console.log('\nNewer than the pinned versions:');
for (const name of names) {
  const { version } = manifestIn(cwd, 'node_modules', name);
  if (version !== pinned[name]) console.log(`  ${name} ${pinned[name]} → ${version}`);
}
if (results.includes(false)) throw new Error('Some suites have failed on the newest releases.');
