import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';

const sourcesOf = (bundle) => JSON.parse(readFileSync(`dist/${bundle}.js.map`, 'utf8')).sources;

test.each(['esm', 'cjs'])(
  'the %s bundle that applications import has nothing of the CLI',
  (format) => {
    const sources = sourcesOf(`${format}/index`);
    expect(sources).toContainEqual(expect.stringContaining('src/core/shutdown.ts'));
    expect(sources.filter((source) => source.includes('src/cli/'))).toEqual([]);
  },
);

test("the preload loads no package, since a bundled application has none, and none of the library's state", () => {
  const required = readFileSync('dist/cjs/cli/preload.js', 'utf8').match(/(?<=require\(")[^"]+/g);
  expect(required.filter((name) => !name.startsWith('node:'))).toEqual([]);
  const withState =
    /src\/(calls|module|tracking)\/|process-listeners|listener-calls|stack-trace-limit/;
  expect(sourcesOf('cjs/cli/preload').filter((source) => withState.test(source))).toEqual([]);
});
