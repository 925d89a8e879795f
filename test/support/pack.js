import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';

/**
 * Packs the package once for all suites, which find its path in `TARBALL`. Packing builds `dist` anew, so a run
 * beside other suites must have packed before, and set that variable.
 */
export default function pack() {
  if (process.env.TARBALL) return;
  const folder = resolve('test/package/.build');
  mkdirSync(folder, { recursive: true });
  const name = execFileSync('npm', ['pack', '--silent', '--pack-destination', folder], {
    encoding: 'utf8',
  });
  process.env.TARBALL = resolve(folder, name.trim());
}
