import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, type HealthCheckResult } from '@nestjs/terminus';
import { ShutdownHealthIndicator } from 'nestjs-predestroy';

@Controller()
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly shutdownHealth: ShutdownHealthIndicator,
  ) {}

  @Get('ready')
  @HealthCheck()
  ready(): Promise<HealthCheckResult> {
    return this.health.check([() => this.shutdownHealth.isReady()]);
  }

  @Get('live')
  @HealthCheck()
  live(): Promise<HealthCheckResult> {
    return this.health.check([]);
  }
}
