import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { COMPANIONS, SETS } from '../test/versions.js';

/** Installs a set of test/versions.js, or the newest releases of its packages, and gives its folder. */
export function installSet(set, { latest = false } = {}) {
  // Inside test/nest11, so that all other packages come from there.
  const folder = fileURLToPath(new URL(`../test/nest11/.versions/${set}`, import.meta.url));
  const companions = Object.keys(SETS[set]).map((name) => COMPANIONS[name]);
  const dependencies = Object.assign({}, SETS[set], ...companions);
  if (latest) for (const name in SETS[set]) dependencies[name] = 'latest';
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }));
  // With its peers, a package would bring a second Nest.
  const flags = ['--legacy-peer-deps', '--no-audit', '--no-fund', '--loglevel=error'];
  // If Confluent's client has to be compiled, it then uses the system's libraries, and downloads none.
  const env = { ...process.env, CKJS_LINKING: 'dynamic' };
  execFileSync('npm', ['install', '--prefix', folder, ...flags], { stdio: 'inherit', env });
  return folder;
}
