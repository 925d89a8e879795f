// The sample with another way to shut down in place of ShutdownModule.
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { Controller, Get, ServiceUnavailableException } from '@nestjs/common';
import { SchedulerRegistry } from '@nestjs/schedule';
import { TerminusModule } from '@nestjs/terminus';
import { getExecutorToken } from 'nestjs-predestroy';
import { config } from '../../sample/dist/config.js';
import { createApp } from '../../sample/dist/create-app.js';
import { Receipts } from '../../sample/dist/jobs/receipts.js';
import { stockModule } from '../../sample/dist/stock.module.js';

// The same delay as the sample's with the module.
const delay = Number(process.env.PREDESTROY_READINESS_DELAY);
let app;
let isDraining = false;

class Readiness {
  ready() {
    if (isDraining) throw new ServiceUnavailableException();
  }
}
Get('ready')(
  Readiness.prototype,
  'ready',
  Object.getOwnPropertyDescriptor(Readiness.prototype, 'ready'),
);
Controller()(Readiness);

/** It is in the root module, whose hooks Nest calls first. The delay outlasts a cron run. */
class HandWrittenDrain {
  async onModuleDestroy() {
    isDraining = true;
    for (const job of app.get(SchedulerRegistry).getCronJobs().values()) job.stop();
    await Promise.all([app.get(Receipts).worker.close(), setTimeout(delay)]);
    await once(app.getHttpServer().close(), 'close');
    await app.get(getExecutorToken('mail')).onIdle();
  }
}

const create = async (metadata) => (app = await createApp(stockModule(metadata)));
const PEERS = {
  'stock hooks': async () => (await create()).enableShutdownHooks(),
  "terminus's delay": async () => {
    await create({
      imports: [TerminusModule.forRoot({ logger: false, gracefulShutdownTimeoutMs: delay })],
    });
    app.enableShutdownHooks();
  },
  'nestjs-graceful-shutdown': async () => {
    const { GracefulShutdownModule, setupGracefulShutdown } =
      await import('nestjs-graceful-shutdown');
    await create({
      imports: [TerminusModule.forRoot({ logger: false }), GracefulShutdownModule.forRoot()],
    });
    setupGracefulShutdown({ app });
  },
  'stock hooks, arranged': async () =>
    (
      await create({ controllers: [Readiness], providers: [HandWrittenDrain] })
    ).enableShutdownHooks(),
};

await PEERS[process.argv[2]]();
await app.listen(config.port, config.host);
