import { Logger } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ShutdownModule, ShutdownService } from '../../src/index.js';
import { afterTest } from './cleanup.js';
import { collectingLogger } from './nest-log.js';

/** Compiles a testing module with ShutdownModule, and keeps what is logged. */
export async function compile(metadata = {}, options = {}) {
  const { logged, logger } = collectingLogger();
  Logger.overrideLogger(logger);
  const imports = [ShutdownModule.forRoot(options), ...(metadata.imports ?? [])];
  const app = await Test.createTestingModule({ ...metadata, imports })
    .setLogger(logger)
    .compile();
  afterTest(() => app.close());
  const shutdown = app.get(ShutdownService);
  const close = async () => (await app.close(), shutdown.report);
  return { app, shutdown, logged, close };
}

/** `compile()` and `init()`. */
export async function start(metadata = {}, options = {}) {
  const rig = await compile(metadata, options);
  await rig.app.init();
  return rig;
}

/** Resolves when `phase` begins. */
export const phaseBegins = (shutdown, phase) =>
  new Promise<void>((resolve) =>
    shutdown.events$.subscribe(
      (event) => event.type === 'phase-begin' && event.phase === phase && resolve(),
    ),
  );

export const stepNamed = (report, name) => report.steps.find((step) => step.name === name);
