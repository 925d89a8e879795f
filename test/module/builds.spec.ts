// One application, built with each compiler and bundler, minified and not.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { build } from 'esbuild';
import { copyPackageInto } from '../../scripts/copy-package.js';
import { EXTERNAL } from '../support/bundle-fixtures.js';
import { run } from '../support/commands.js';
import { COMPILERS, MINIFIERS } from '../support/compilers.js';
import { FIXTURES, launch } from '../support/launch.js';

const FOLDER = join(FIXTURES, 'built');
const SOURCE = readFileSync('test/module/built-app/main.ts', 'utf8');

beforeAll(() => {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER);
  copyPackageInto(FOLDER);
  writeFileSync(join(FOLDER, 'package.json'), '{ "type": "commonjs" }');
});

const compiled = (compiler, minifier) => (outfile, isMinified) =>
  writeFileSync(
    outfile,
    MINIFIERS[isMinified ? minifier : 'not minified'](COMPILERS[compiler](SOURCE)),
  );

/** With no `strict` in tsconfig, the bundle is in sloppy mode. Nest and the library are in it. */
const esbuild = (target) => (outfile, minify) =>
  build({
    stdin: { contents: SOURCE, loader: 'ts', resolveDir: FOLDER },
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
    external: [...EXTERNAL, '@nestjs/microservices*', '@nestjs/websockets*'],
    bundle: true,
    platform: 'node',
    logLevel: 'error',
    target,
    minify,
    outfile,
  });

/** The library and the compiler's helpers are in the bundle. It runs in a process of its own, outside Jest. */
const webpack = (compiler) => (outfile, isMinified) => {
  const entry = outfile.replace(/\.js$/, '.entry.mjs');
  writeFileSync(entry, COMPILERS[compiler](SOURCE, 'esm'));
  const script = `require(${JSON.stringify(createRequire(import.meta.url).resolve('webpack'))})({
    entry: ${JSON.stringify(entry)},
    output: { path: '/', filename: ${JSON.stringify(outfile.slice(1))} },
    target: 'node',
    mode: '${isMinified ? 'production' : 'none'}',
    externalsType: 'commonjs',
    externals: [/^(@nestjs\\/|rxjs)/],
  }, (error, stats) => { if (error || stats.hasErrors()) throw error ?? new Error(stats.toString()); })`;
  run(FOLDER, [process.execPath, '-e', script]);
};

const BUILDS = {
  'tsc for ES2016': compiled('tsc for ES2016', 'terser'),
  'tsc for ES2023': compiled('tsc for ES2023', 'terser'),
  'SWC with no target': compiled('SWC with no target', "SWC's minifier"),
  'SWC for ES2016': compiled('SWC for ES2016', "SWC's minifier"),
  'SWC for ES2021': compiled('SWC for ES2021', "SWC's minifier"),
  esbuild: esbuild(undefined),
  'esbuild for ES2016': esbuild('es2016'),
  'webpack after tsc for ES2016': webpack('tsc for ES2016 with tslib'),
  'webpack after SWC with no target': webpack('SWC with no target, loose'),
};

test.each(
  Object.keys(BUILDS).flatMap((name) => [
    [name, false],
    [name, true],
  ]),
)(
  'built by %s (minified: %s), its un-awaited calls finish before the database closes',
  async (name, isMinified) => {
    const file = `${name}-${isMinified}`.replaceAll(' ', '-');
    await BUILDS[name](join(FOLDER, `${file}.js`), isMinified);
    const app = launch(`built/${file}`);
    await fetch(`http://127.0.0.1:${await app.ready()}`, { method: 'POST' });
    app.kill();
    // The log names what the shutdown is waiting for. A minifier has renamed the class.
    await app.waitForOutput(/Waiting for running calls \[\w*\.method, \w*\.arrow\]/);
    app.open('method');
    await app.waitFor('wrote method');
    app.open('arrow');
    await app.expectExit(0);
    app.expectOrder('wrote method', 'wrote arrow', 'database closed');
    expect(app.output).toContain('all clean');
  },
);
