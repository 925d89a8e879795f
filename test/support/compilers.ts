// The compilers and minifiers with which applications are built, as functions from source text to
// JavaScript.
import swc from '@swc/core';
import { transformSync } from 'esbuild';
import { minify_sync as terser } from 'terser';
import ts from 'typescript';

const tsc =
  (options) =>
  (source, format = 'cjs') => {
    const module = format === 'esm' ? 'ESNext' : 'CommonJS';
    const compilerOptions = { module, experimentalDecorators: true, ...options };
    return ts.transpileModule(source, { compilerOptions }).outputText;
  };

const withSwc =
  (options) =>
  (source, format = 'cjs') => {
    const jsc = { parser: { syntax: 'typescript', decorators: true }, ...options };
    const module = { type: format === 'esm' ? 'es6' : 'commonjs' };
    return swc.transformSync(source, { jsc, module, swcrc: false }).code;
  };

const esbuild =
  (options) =>
  (source, format = 'cjs') => {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
    return transformSync(source, { loader: 'ts', format, tsconfigRaw, ...options }).code;
  };

export const COMPILERS = {
  'tsc for ES2016': tsc({ target: 'ES2016' }),
  'tsc for ES2016 with tslib': tsc({ target: 'ES2016', importHelpers: true }),
  'tsc for ES2021': tsc({ target: 'ES2021' }),
  'tsc for ES2023': tsc({ target: 'ES2023' }),
  // That is ES5. Nx's rspack plugin sets `loose`.
  'SWC with no target': withSwc({}),
  'SWC with no target, loose': withSwc({ loose: true }),
  'SWC for ES2016': withSwc({ target: 'es2016' }),
  'SWC for ES2021': withSwc({ target: 'es2021' }),
  'SWC for ES2022': withSwc({ target: 'es2022' }),
  'esbuild for ES2016': esbuild({ target: 'es2016' }),
  'esbuild for ES2021': esbuild({ target: 'es2021' }),
  'esbuild, keeping names': esbuild({ keepNames: true }),
};

/** At the top level, a minifier may rename a compiler's helpers, and copy one in where it is used only once. */
export const MINIFIERS = {
  'not minified': (code) => code,
  "SWC's minifier": (code) =>
    swc.minifySync(code, { compress: true, mangle: true, toplevel: true }).code,
  terser: (code) => terser(code, { toplevel: true, compress: { passes: 2 } }).code,
  "esbuild's minifier": (code) =>
    transformSync(code, { minify: true, format: 'cjs', target: 'es2022' }).code,
};

export const TOOLCHAINS = Object.entries(COMPILERS).flatMap(([compiler, compile]) =>
  Object.entries(MINIFIERS).map(([minifier, minify]) => [
    `${compiler}, ${minifier}`,
    (source) => minify(compile(source)),
  ]),
);
