import fs from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { NEST } from './packages.js';

/** Launched often. Most of a test's time would go into loading Nest file by file. */
const FOR_SPEED = [
  'adopted',
  'alike',
  'connections',
  'contained',
  'neighbours',
  'own-code',
  'random-app',
  'readiness',
  'scale',
  'traffic',
  'undeclared',
  'gateway',
  'hook-turns',
  'http',
  'in-process',
  'process',
  'start-up',
  'workers',
];
/** Also built as `<name>.min`, in which no class has its name. */
const MINIFIED = ['gateway', 'in-process', 'microservice'];

/** Drivers that Nest loads on demand, and packages that are not installed. */
export const EXTERNAL = [
  '@confluentinc/*',
  '@fastify/multipart',
  '@fastify/static',
  '@fastify/view',
  '@grpc/*',
  '@mikro-orm/*',
  '@nats-io/*',
  '@nestjs/mongoose',
  '@nestjs/sequelize*',
  '@nestjs/typeorm*',
  'amqp*',
  'class-transformer',
  'class-validator',
  'ioredis',
  'kafkajs',
  'mqtt',
  'nats',
  'typeorm',
];

const REQUIRE = `import { createRequire as createRequireHere } from 'node:module';
const require = createRequireHere(import.meta.url);
const __dirname = import.meta.dirname;`;

/** Nest loads these if they are installed. For a fixture that does not use one, it is not. */
const leaveOutUnused = (source) => ({
  name: 'leave out unused',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^@nestjs\/(microservices|websockets)/ }, ({ path }) =>
      source.includes(path.split('/', 2).join('/')) ? undefined : { path, namespace: 'absent' },
    );
    onLoad({ filter: /./, namespace: 'absent' }, () => ({
      contents: `throw Object.assign(new Error('Cannot find module'), { code: 'ERR_MODULE_NOT_FOUND' });`,
    }));
  },
});

/** Bundles `<folder>/<name>.js` into `<folder>/bundles`. */
export function bundleFixture(folder, name, { minify, sourcemap = false, external = EXTERNAL }) {
  const entry = join(folder, `${name}.js`);
  const format = NEST < 12 ? 'cjs' : 'esm';
  return build({
    entryPoints: [entry],
    outfile: join(folder, 'bundles', `${name}${minify ? '.min' : ''}.js`),
    bundle: true,
    platform: 'node',
    format,
    minify,
    sourcemap,
    keepNames: !minify,
    external,
    plugins: [leaveOutUnused(fs.readFileSync(entry, 'utf8'))],
    banner: format === 'esm' ? { js: REQUIRE } : {},
    logLevel: 'error',
  });
}

export async function bundleFixtures(folder) {
  await Promise.all([
    ...FOR_SPEED.map((name) => bundleFixture(folder, name, { minify: false })),
    ...MINIFIED.map((name) => bundleFixture(folder, name, { minify: true })),
  ]);
}
