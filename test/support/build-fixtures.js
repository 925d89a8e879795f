import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { copyPackageInto } from '../../scripts/copy-package.js';
import { bundleFixtures } from './bundle-fixtures.js';
import { FIXTURES as out, NEST_FOLDER, PACKAGES } from './packages.js';

const filesIn = (folder) => fs.readdirSync(folder, { recursive: true }).map((f) => join(folder, f));
const modified = (file) => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const isStale = (output, inputs) => inputs.some((input) => modified(input) > modified(output));

const BUILT = 'dist/cjs/package.json';

/**
 * Builds the package, and compiles test/fixtures as applications that import it by its name:
 * ES modules for Nest 12, CommonJS for older ones. What is up to date is left as it is.
 */
export default async function buildFixtures() {
  const sources = filesIn('src').filter((file) => /(?<!\.spec)\.ts$/.test(file));
  if (isStale(BUILT, sources)) {
    execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
  }

  if (NEST_FOLDER && !fs.existsSync(join(NEST_FOLDER, 'node_modules'))) {
    throw new Error(`This Nest needs its packages. Run: npm ci --prefix ${NEST_FOLDER}`);
  }
  const done = join(out, 'done');
  const fixtures = filesIn('test/fixtures').filter((path) => path.endsWith('.ts'));
  const locks = ['package-lock.json', join(NEST_FOLDER ?? '.', 'package-lock.json')];
  if (!isStale(done, [BUILT, ...fixtures, ...locks, 'test/support/bundle-fixtures.js'])) return;

  fs.rmSync(out, { recursive: true, force: true });
  if (NEST_FOLDER) copyPackageInto(out);
  const compilerOptions = {
    target: 'ES2023',
    module: NEST_FOLDER ? 'CommonJS' : 'ESNext',
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  for (const file of fixtures) {
    const target = file.replace(join('test', 'fixtures'), out).replace(/\.ts$/, '.js');
    const { outputText } = ts.transpileModule(fs.readFileSync(file, 'utf8'), { compilerOptions });
    fs.mkdirSync(dirname(target), { recursive: true });
    fs.writeFileSync(target, outputText);
  }
  if (!PACKAGES) await bundleFixtures(out);
  fs.writeFileSync(done, '');
}
