import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';

const SOURCE = 'src/util/option-checks.ts';

test.each(['esm', 'cjs'])(
  'a stack trace of the %s build names the line of the source',
  (format) => {
    const script = `import { TaskExecutor } from './dist/${format}/index.js'; new TaskExecutor({ name: 1 });`;
    const flags = ['--enable-source-maps', '--input-type=module', '--eval', script];
    const { stderr } = spawnSync(process.execPath, flags, { encoding: 'utf8' });
    const lines = readFileSync(SOURCE, 'utf8').split('\n');
    const line =
      lines.findIndex((text) => text.includes('throw new TypeError(`${name} must be')) + 1;
    expect(stderr).toMatch(new RegExp(`at refuse \\(.*${SOURCE}:${line}:9\\)`));
  },
);
