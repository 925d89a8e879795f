// Which packages the fixtures load: the newest from the root, those of test/nest<version> under
// NEST=<version>, or first those in the folder PACKAGES, which scripts/test-versions.js fills with other versions.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';

export const { PACKAGES } = process.env;

/** The major version. */
export const NEST = parseInt(process.env.NEST ?? '12');

export const NEST_FOLDER = NEST < 12 ? `test/nest${process.env.NEST}` : undefined;

export const FIXTURES = resolve(PACKAGES ?? NEST_FOLDER ?? 'test', '.build');

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** Whether this run is to test the package. With PACKAGES, only those in that folder are. */
export const isUnderTest = (name) => !PACKAGES || name in manifestIn(PACKAGES).dependencies;

/** Whether the fixtures load this version of the package, or a later one. */
export function isAtLeast(name, version) {
  const folders = createRequire(join(FIXTURES, 'any.js')).resolve.paths(name);
  const folder = folders.map((one) => join(one, name)).find(existsSync);
  return manifestIn(folder).version.localeCompare(version, 'en', { numeric: true }) >= 0;
}
