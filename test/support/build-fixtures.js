import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';

const filesIn = (folder) => fs.readdirSync(folder, { recursive: true }).map((f) => join(folder, f));
const modified = (file) => fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/**
 * Builds the package, and compiles test/fixtures as applications that import it by its name:
 * ES modules for Nest 12, CommonJS for Nest 11.
 */
export default function buildFixtures() {
  const builtAt = modified('dist/cjs/package.json');
  if (filesIn('src').some((file) => !file.endsWith('.spec.ts') && modified(file) > builtAt)) {
    execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
  }

  const nest11 = process.env.NEST === '11';
  if (nest11 && !fs.existsSync('test/nest11/node_modules')) {
    throw new Error('NEST=11 needs its packages. Run: npm ci --prefix test/nest11');
  }
  const out = nest11 ? 'test/nest11/.build' : 'test/.build';
  fs.rmSync(out, { recursive: true, force: true });
  if (nest11) {
    for (const part of ['package.json', 'dist']) {
      fs.cpSync(part, join(out, 'node_modules/nestjs-predestroy', part), { recursive: true });
    }
  }

  const compilerOptions = {
    target: 'ES2023',
    module: nest11 ? 'CommonJS' : 'ESNext',
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  for (const file of filesIn('test/fixtures').filter((path) => path.endsWith('.ts'))) {
    const target = file.replace(join('test', 'fixtures'), out).replace(/\.ts$/, '.js');
    const { outputText } = ts.transpileModule(fs.readFileSync(file, 'utf8'), { compilerOptions });
    fs.mkdirSync(dirname(target), { recursive: true });
    fs.writeFileSync(target, outputText);
  }
}
