import { Controller, Get, Global, Module, type ModuleMetadata, type Type } from '@nestjs/common';
import { HealthCheckService, TerminusModule, type HealthCheckResult } from '@nestjs/terminus';
import { getExecutorToken, TaskExecutor } from 'nestjs-predestroy';
import { config } from './config.js';
import { JobsModule } from './jobs/jobs.module.js';
import { OrdersModule } from './orders/orders.module.js';

@Controller()
class StockHealthController {
  constructor(private readonly health: HealthCheckService) {}

  @Get(['ready', 'live'])
  check(): Promise<HealthCheckResult> {
    return this.health.check([]);
  }
}

/** The orders service with no ShutdownModule. Its executor is a plain queue that nothing drains. */
export function stockModule({
  imports = [TerminusModule.forRoot({ logger: false })],
  controllers = [StockHealthController],
  providers = [],
}: ModuleMetadata = {}): Type {
  const mail = getExecutorToken('mail');

  @Global()
  @Module({
    providers: [{ provide: mail, useValue: new TaskExecutor({ concurrency: 128 }) }],
    exports: [mail],
  })
  class MailQueueModule {}

  @Module({
    imports: [...imports, MailQueueModule, OrdersModule, ...(config.redisUrl ? [JobsModule] : [])],
    controllers,
    providers,
  })
  class StockModule {}
  return StockModule;
}
