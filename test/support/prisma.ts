import { resolve } from 'node:path';
import { run } from './commands.js';

/** Generates the client of the `schema.prisma` in this folder. */
export function generatePrismaClient(folder: string) {
  // Only migrations need that engine, which Prisma would download if it were given none.
  const env = { CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: '/bin/true' };
  run(folder, [resolve('test/clients/node_modules/.bin/prisma'), 'generate'], env);
}
