// Compiles every TypeScript block of the docs as it stands, and runs the example with which a page opens.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from '@jest/globals';
import { Queue, QueueEvents } from 'bullmq';
import { copyPackageInto } from '../../scripts/copy-package.js';
import { startRedis } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { TIME_LIMIT_MS } from '../support/commands.js';
import { blocksOf, PAGES, withoutTimes } from '../support/markdown.js';
import { generatePrismaClient } from '../support/prisma.js';
import { useServer } from '../support/use-server.js';

/** Inside test/clients, so that an example finds the packages there and those of the root. */
const FOLDER = resolve('test/clients/.build/docs');
/** test/package/docs.spec.ts compiles and runs these two as projects of their own. */
const PROJECTS = ['README.md', 'docs/getting-started.md'];

/** The options of a new Nest project, but strict. */
const compilerOptions = {
  module: 'nodenext',
  target: 'es2023',
  types: ['node'],
  strict: true,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  paths: { '@prisma/client': ['./.build/prisma/index.d.ts'] },
  // The example of CONTRIBUTING.md is a file in src/integrations.
  rootDirs: ['pages/CONTRIBUTING.md/src', 'node_modules/nestjs-predestroy/dist/types/integrations'],
};

/** Starts the page's application, which gets SIGTERM as its first request arrives. */
const MAIN = `
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

const app = await NestFactory.create(AppModule);
app.getHttpServer().once('request', () => process.kill(process.pid));
await app.listen(0, '127.0.0.1');
process.send(await app.getUrl(), () => process.disconnect());
`;

const redis = useServer(startRedis);
const sourcesOf = (page) => join(FOLDER, 'pages', basename(page), 'src');
let compiled;

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

function mainOf(page) {
  const main = join(sourcesOf(page), 'main.js');
  write(main, MAIN);
  return main;
}

beforeAll(() => {
  rmSync(FOLDER, { recursive: true, force: true });
  copyPackageInto(FOLDER);
  cpSync('test/clients/schema.prisma', join(FOLDER, 'schema.prisma'));
  write(join(FOLDER, 'package.json'), JSON.stringify({ type: 'module' }));
  write(join(FOLDER, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['pages'] }));
  generatePrismaClient(FOLDER);
  for (const page of PAGES.filter((one) => !PROJECTS.includes(one))) {
    for (const [index, code] of blocksOf(page, 'ts').entries()) {
      const name = /^\/\/ src\/(\S+)\n/.exec(code)?.[1] ?? `block-${index + 1}.ts`;
      write(join(sourcesOf(page), name), code);
    }
  }
  compiled = spawnSync(resolve('node_modules/.bin/tsc'), { cwd: FOLDER, encoding: 'utf8' });
}, TIME_LIMIT_MS);

test('every TypeScript block compiles, with the imports that it shows', () => {
  expect([compiled.stdout, compiled.status]).toEqual(['', 0]);
});

/** Posts an order to the page's application. Gives the answer's status, once the log has proved right. */
async function orderAndCompareLog(page, prepare = async () => {}) {
  const child = spawn(process.execPath, [mainOf(page)], {
    stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
    env: {
      ...process.env,
      KUBERNETES_SERVICE_HOST: undefined,
      NO_COLOR: '1',
      REDIS_URL: redis.url,
    },
  });
  afterTest(() => child.kill('SIGKILL'));
  const [exit, output] = [once(child, 'exit'), text(child.stdout)];
  const [url] = await Promise.race([once(child, 'message'), exit]);
  await prepare();
  const { status } = await fetch(`${url}/orders`, { method: 'POST' });

  expect(await exit).toEqual([0, null]);
  const log = (await output).replace(/^(?!.*\[Shutdown\]).*\n/gm, '');
  expect(comparable(log)).toBe(comparable(blocksOf(page, 'text')[0]));
  return status;
}

/** On a busy machine, a brief built-in wait takes long enough to be listed as a step. */
const comparable = (log) =>
  withoutTimes(log)
    .replace(
      /(connections|last calls|remaining work|running calls before [^,\n]*?) \(time\)(, )?/g,
      '',
    )
    .replace(/^\[Shutdown\] \w+: \n|, $|\d+ steps/gm, '');

test.each([
  ['docs/order-and-time.md', 404],
  ['docs/background-work.md', 201],
  ['docs/adopting.md', 201],
])('the first example of %s prints the log that follows it', async (page, status) => {
  expect(await orderAndCompareLog(page)).toBe(status);
});

test('the first example of docs/integrations.md finishes its job, and prints its log', async () => {
  const options = { connection: { url: redis.url } };
  const [queue, events] = [new Queue('mail', options), new QueueEvents('mail', options)];
  afterTest(() => Promise.all([queue.close(), events.close()]));
  await events.waitUntilReady();
  await orderAndCompareLog('docs/integrations.md', async () => {
    await Promise.all([once(events, 'active'), queue.add('welcome', {})]);
  });
  expect(await queue.getCompletedCount()).toBe(1);
});

test('the first example of docs/api.md fails with the message that follows it', () => {
  const options = { encoding: 'utf8', timeout: 50_000 } as const;
  const { stderr } = spawnSync(process.execPath, [mainOf('docs/api.md')], options);
  expect(stderr).toContain(blocksOf('docs/api.md', 'text')[0]);
});
