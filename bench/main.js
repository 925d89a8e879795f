// npm run bench [-- name...]. README.md has the method, and docs/benchmarks.md the main figures.
import { cpus } from 'node:os';

const BENCHMARKS = [
  'rolling',
  'keep-alive',
  'vendure',
  'vendure-time',
  'requests',
  'calls',
  'writes',
  'executor',
  'kafka',
  'abandoned',
  'exit',
  'providers',
  'loops',
  'interrupt',
  'connections',
];

const names = process.argv.slice(2);
const unknown = names.find((name) => !BENCHMARKS.includes(name));
if (unknown) {
  console.error(`There is no benchmark named ${unknown}. They are: ${BENCHMARKS.join(', ')}.`);
  process.exit(2);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

console.log(`Node ${process.version}, ${process.platform} ${process.arch}, ${cpus().length} cores`);
for (const name of names.length > 0 ? names : BENCHMARKS) {
  console.log(`\n== ${name}`);
  await (await import(`./${name}.js`)).default();
}
