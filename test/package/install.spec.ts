import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { freePort } from '../../scripts/free-port.js';
import { scratchFolder } from '../support/cleanup.js';
import { run, TIME_LIMIT_MS } from '../support/commands.js';
import { IS_LONG } from '../support/launch.js';

const { devDependencies: pinned } = JSON.parse(readFileSync('package.json', 'utf8'));

const tarball = process.env.TARBALL;

/** The git URL gives what is committed. */
const SOURCES = { 'npm pack': tarball, 'a git URL': `git+${pathToFileURL('.')}` };

test(
  'publint and attw find nothing',
  () => {
    expect(run('.', ['npx', 'publint', '--strict', tarball])).toContain('All good');
    expect(run('.', ['npx', 'attw', tarball])).toContain('No problems found');
  },
  TIME_LIMIT_MS,
);

test('the package has 60 files and 2 MB at most, and no internal declaration', () => {
  const cwd = scratchFolder();
  run(cwd, ['tar', '-xzf', tarball, '--strip-components', '1']);
  const files = readdirSync(cwd, { recursive: true }).map((file) => join(cwd, file));
  const sizes = files
    .map((file) => statSync(file))
    .flatMap((stat) => (stat.isFile() ? stat.size : []));
  expect(sizes.length).toBeLessThanOrEqual(60);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(2_000_000);
  expect(readFileSync(join(cwd, 'dist/esm/index.d.ts'), 'utf8')).not.toMatch(
    /interface Step |@nestjs\/core/,
  );
});

test.each([
  ['a git URL', pinned['@nestjs/core']],
  ['npm pack', '11.1.4'],
  ...(IS_LONG
    ? [
        ['npm pack', pinned['@nestjs/core']],
        ['a git URL', '11.2.16'],
      ]
    : []),
])(
  'from %s, it does the main job on Nest %s',
  async (source, nest) => {
    const isEsm = nest.startsWith('12');
    const cwd = scratchFolder();
    cpSync('test/package/app', cwd, { recursive: true });
    const dependencies = {
      ...Object.fromEntries(
        ['common', 'core', 'platform-express', 'testing'].map((name) => [`@nestjs/${name}`, nest]),
      ),
      ...Object.fromEntries(
        ['reflect-metadata', 'rxjs', 'typescript', '@types/node', 'jest'].map((name) => [
          name,
          pinned[name],
        ]),
      ),
    };
    const compilerOptions = {
      module: 'nodenext',
      target: 'es2023',
      types: ['node'],
      strict: true,
      outDir: 'dist',
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
    };
    writeFileSync(
      join(cwd, 'package.json'),
      JSON.stringify({ type: isEsm ? 'module' : 'commonjs', dependencies }),
    );
    writeFileSync(
      join(cwd, 'tsconfig.json'),
      JSON.stringify({ compilerOptions: { ...compilerOptions, skipLibCheck: true } }),
    );
    run(cwd, ['npm', 'install']);
    run(cwd, [
      'npm',
      'install',
      `@nestjs/terminus@${isEsm ? pinned['@nestjs/terminus'] : 11}`,
      SOURCES[source],
    ]);
    run(cwd, ['npx', 'tsc']);
    // Our declarations must hold without skipLibCheck, which terminus's do not.
    writeFileSync(
      join(cwd, 'types.ts'),
      ['', '/kafka', '/testing']
        .map((path) => `export * from 'nestjs-predestroy${path}';`)
        .join('\n'),
    );
    run(cwd, [
      'npx',
      'tsc',
      '--ignoreConfig',
      '--noEmit',
      '--strict',
      '--module',
      'nodenext',
      '--types',
      'node',
      'types.ts',
    ]);

    const port = await freePort();
    const drill = [
      'drill',
      '--json',
      '--rate',
      '20',
      '--lag',
      '300ms',
      '--url',
      `http://127.0.0.1:${port}/orders`,
      '--ready',
      '/ready',
    ];
    const result = JSON.parse(
      run(cwd, ['npx', 'nestjs-predestroy', ...drill, '--', 'node', 'dist/main.js'], {
        PORT: port,
        READINESS_DELAY: '1s',
      }),
    );
    expect(result).toMatchObject({ passed: true, findings: [], exit: { code: 0 } });
    expect(result.output).toContain(
      `closed with ${result.requests.answered} of ${result.requests.answered}`,
    );
    if (!isEsm)
      expect(JSON.parse(run(cwd, ['npx', 'jest', '--json', '--silent'])).numPassedTests).toBe(1);
  },
  TIME_LIMIT_MS,
);
