import { setTimeout } from 'node:timers/promises';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import {
  ExecutorModule,
  InjectExecutor,
  PreDestroy,
  ShutdownHealthIndicator,
  ShutdownModule,
  TaskExecutor,
} from 'nestjs-predestroy';
import { startKafkaPump } from 'nestjs-predestroy/kafka';

export const pump: typeof startKafkaPump = startKafkaPump;

@Injectable()
export class Database {
  accepted = 0;
  finished = 0;

  @PreDestroy()
  close() {
    console.log(`closed with ${this.finished} of ${this.accepted}`);
  }
}

@Controller()
export class Routes {
  constructor(
    private readonly database: Database,
    private readonly health: HealthCheckService,
    private readonly shutdownHealth: ShutdownHealthIndicator,
    @InjectExecutor('mail') private readonly mail: TaskExecutor,
  ) {}

  @Get('orders')
  order() {
    this.database.accepted++;
    this.mail.execute(() => setTimeout(700).then(() => this.database.finished++));
  }

  @Get('ready')
  @HealthCheck()
  ready() {
    return this.health.check([() => this.shutdownHealth.isReady()]);
  }
}

@Module({
  imports: [
    ShutdownModule.forRoot({ readinessDelay: process.env.READINESS_DELAY }),
    ExecutorModule.register({ name: 'mail', concurrency: 8 }),
    TerminusModule,
  ],
  controllers: [Routes],
  providers: [Database],
})
export class AppModule {}
