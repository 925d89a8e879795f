import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { ExecutorModule, ShutdownModule } from 'nestjs-predestroy';
import { config } from './config.js';
import { HealthController } from './health.controller.js';
import { JobsModule } from './jobs/jobs.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { Packing } from './orders/packing.js';
import { PaymentsModule } from './payments/payments.module.js';
import { QuotesModule } from './quotes/quotes.module.js';
import { TimelinePrinter } from './timeline-printer.js';

@Module({
  imports: [
    // The time limits come from the environment: PREDESTROY_TIMEOUT and PREDESTROY_READINESS_DELAY.
    ShutdownModule.forRoot({
      stopFirst: [Packing],
      restartOn: config.configFile ? { files: [config.configFile], jitter: '30s' } : undefined,
    }),
    ExecutorModule.register({ name: 'mail', concurrency: 128 }),
    TerminusModule.forRoot({ logger: false }),
    OrdersModule,
    QuotesModule,
    ...(config.redisUrl ? [JobsModule] : []),
    ...(config.kafkaBrokers ? [PaymentsModule] : []),
  ],
  controllers: [HealthController],
  providers: [TimelinePrinter],
})
export class AppModule {}
