import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { INTEGRATIONS } from '../../src/integrations/list.js';
import { SETS } from '../versions.js';

const read = (file) => readFileSync(file, 'utf8');
const oldest = { ...SETS.oldest, ...SETS['confluent-oldest'], ...SETS['vendure-oldest'] };
const newest = {
  ...JSON.parse(read('package.json')).devDependencies,
  ...SETS['confluent-newest'],
  ...SETS['vendure-newest'],
};
const minorOf = (version) => version.split('.', 2).join('.');

test.each(INTEGRATIONS.filter((one) => one.package in oldest))(
  'the range of $package, in its warning and in the docs, is the one that is tested',
  ({ option, package: name, versions }) => {
    expect(versions).toBe(`${minorOf(oldest[name])} to ${minorOf(newest[name])}`);
    const row = read('docs/integrations.md')
      .split('\n')
      .find((line) => line.startsWith('|') && line.includes(`\`${option}\``));
    expect(row.split('|')[3].trim()).toBe(versions);
  },
);
