// Builds the `import` and the `require` flavour of the package. `npm run typecheck` checks the types.
// Each entry point is one file: loading a hundred would add a tenth to an application's start-up.
import { execFileSync } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { buildSync } from 'esbuild';

const ENTRY = 'dist/entry.js';
const LIBRARY = {
  index: ENTRY,
  'kafka/index': 'src/kafka/index.ts',
  'testing/index': 'src/testing/index.ts',
};
const CLI = { 'cli/main': 'src/cli/main.ts', 'cli/index': 'src/cli/index.ts' };

rmSync('dist', { recursive: true, force: true });
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc, '--noCheck', '--emitDeclarationOnly'], { stdio: 'inherit' });
cpSync('dist/esm', 'dist/cjs', { recursive: true });

// A process may load both flavours, so each exports the values of whichever was loaded first.
const listing = { entryPoints: ['src/index.ts'], format: 'esm', write: false, metafile: true };
const [{ exports }] = Object.values(buildSync(listing).metafile.outputs);
writeFileSync(
  ENTRY,
  `import { firstCopyOf } from '../src/module/one-copy.js';
   import * as names from '../src/index.js';
   export const { ${exports} } = firstCopyOf(names);`,
);

const FORMATS = {
  esm: { ...LIBRARY, ...CLI },
  cjs: { ...LIBRARY, 'cli/preload': 'src/cli/preload/index.ts' },
};
for (const [format, entryPoints] of Object.entries(FORMATS)) {
  buildSync({
    entryPoints,
    format,
    outdir: `dist/${format}`,
    bundle: true,
    sourcemap: true,
    platform: 'node',
    target: 'node20.19',
    packages: 'external',
    // The subpaths must share the main entry point's classes, which are injection tokens.
    external: ['../index.js'],
  });
}
rmSync(ENTRY);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
