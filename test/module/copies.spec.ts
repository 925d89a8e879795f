import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { VERSION } from '../../src/module/one-copy.js';
import * as names from '../../src/index.js';
import { fixturePath } from '../support/launch.js';

const folder = dirname(fixturePath('plain-server'));

/** Runs an ES module beside the fixtures, in which `require` is there too. */
async function run(...lines) {
  const prelude = `const require = (await import('node:module')).createRequire(process.cwd() + '/');`;
  const args = ['--input-type=module', '--eval', [prelude, ...lines].join('\n')];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
    cwd: folder,
  }).catch((error) => error);
  return stdout || stderr;
}

const LOADS = {
  import: `await import('nestjs-predestroy')`,
  require: `require('nestjs-predestroy')`,
};

test.each([
  ['import', 'require'],
  ['require', 'import'],
])('after %s, %s gives the same classes, which work', async (first, second) => {
  const output = await run(
    `const [first, second] = [${LOADS[first]}, ${LOADS[second]}];`,
    `const { Test } = await import('@nestjs/testing');`,
    `const library = { provide: 'library', inject: [second.ShutdownService], useFactory: (service) => ({ service }) };`,
    `const app = await Test.createTestingModule({ imports: [first.ShutdownModule], providers: [library] }).compile();`,
    `await app.close();`,
    `const error = await app.get('library').service.track('late', () => {}).catch((error) => error);`,
    `const shared = Object.keys(first).filter((name) => first[name] === second[name]).sort();`,
    `console.log(JSON.stringify([error instanceof second.ShuttingDownError, shared]));`,
  );
  expect(JSON.parse(output)).toEqual([true, Object.keys(names).sort()]);
});

test.each([true, false])(
  'with another version loaded too (first: %s), it fails with both numbers',
  async (isFirst) => {
    const copy = join(folder, `other-${isFirst}.cjs`);
    writeFileSync(
      copy,
      readFileSync(resolve('dist/cjs/index.js'), 'utf8').replace(`"${VERSION}"`, '"9.9.9"'),
    );
    const loads = [`require(${JSON.stringify(copy)})`, LOADS.import];
    const output = await run(...(isFirst ? loads : loads.toReversed()).map((load) => `;${load};`));
    const message = /^Error: nestjs-predestroy (\S+) and (\S+) are both loaded/m.exec(output);
    expect(message?.slice(1).sort()).toEqual(['9.9.9', VERSION].sort());
  },
);

test('the version in the source is that of the package', () => {
  expect(VERSION).toBe(JSON.parse(readFileSync('package.json', 'utf8')).version);
});
