// Builds the `import` and the `require` flavour of the package. `npm run typecheck` checks the types.
// Each entry point is one file: loading a hundred would add a tenth to an application's start-up.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { buildSync } from 'esbuild';
import { rollup } from 'rollup';
import { dts } from 'rollup-plugin-dts';

const ENTRY = 'dist/entry.js';
const LIBRARY = {
  index: ENTRY,
  'kafka/index': 'src/kafka/index.ts',
  'testing/index': 'src/testing/index.ts',
};
// Only the sample and the benchmarks import `cli/index`, so `files` in package.json leaves it out.
const CLI = { 'cli/main': 'src/cli/main.ts', 'cli/index': 'src/cli/index.ts' };
const FORMATS = {
  esm: { ...LIBRARY, ...CLI },
  cjs: { ...LIBRARY, 'cli/preload': 'src/cli/preload/index.ts' },
};
// The subpaths must share the main entry point's classes, which are injection tokens.
const MAIN = '../index.js';

rmSync('dist', { recursive: true, force: true });

// tsc writes a declaration for each source file to dist/types, which is not shipped. Each entry point gets one
// file with those that its exports need.
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc, '--noCheck', '--emitDeclarationOnly'], { stdio: 'inherit' });
for (const name of Object.keys(LIBRARY)) {
  const declarations = await rollup({
    input: `dist/types/${name}.d.ts`,
    external: (id) => id === MAIN || (!/^(\.|dist\/)/.test(id) && !isAbsolute(id)),
    makeAbsoluteExternalsRelative: false,
    treeshake: { moduleSideEffects: false },
    plugins: [dts()],
  });
  for (const format in FORMATS) await declarations.write({ file: `dist/${format}/${name}.d.ts` });
}

// A process may load both flavours, so each exports the values of whichever was loaded first.
const listing = { entryPoints: ['src/index.ts'], format: 'esm', write: false, metafile: true };
const [{ exports }] = Object.values(buildSync(listing).metafile.outputs);
writeFileSync(
  ENTRY,
  `import { firstCopyOf } from '../src/module/one-copy.js';
   import * as names from '../src/index.js';
   export const { ${exports} } = firstCopyOf(names);`,
);

for (const [format, entryPoints] of Object.entries(FORMATS)) {
  // A stack trace needs only the positions. The text of the sources would double the package.
  const maps = { sourcemap: true, sourcesContent: false };
  const common = { ...maps, outdir: `dist/${format}`, platform: 'node', target: 'node20.19' };
  const bundling = { bundle: true, packages: 'external', external: [MAIN] };
  // esbuild drops the comments only together with the layout. So a second pass lays the code out again. That pass
  // also sets the format, since it would drop the dead code from which Node reads the names of a CommonJS module.
  buildSync({ ...common, ...bundling, entryPoints, format: 'esm', minifyWhitespace: true });
  const bundles = Object.keys(entryPoints).map((name) => `dist/${format}/${name}.js`);
  buildSync({ ...common, entryPoints: bundles, format, allowOverwrite: true });
}
rmSync(ENTRY);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
