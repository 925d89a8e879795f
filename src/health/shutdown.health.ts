import { Inject, Injectable } from '@nestjs/common';
import type { ShutdownState } from '../core/app-run.js';
import { ShutdownService } from '../service/shutdown.service.js';

/** What terminus calls a `HealthIndicatorResult`. */
export type ShutdownHealth<Key extends string> = Record<
  Key,
  { status: 'up' } | { status: 'down'; state: ShutdownState }
>;

/**
 * A terminus indicator for the readiness probe. A liveness probe that fails on it may cut a `restart()` short.
 *
 * @example
 * this.health.check([() => this.shutdownHealth.isReady()]);
 */
@Injectable()
export class ShutdownHealthIndicator {
  /** @internal The terminus integration reads this to learn whether the application uses the indicator. */
  wasAskedIfReady = false;

  constructor(@Inject(ShutdownService) private readonly shutdown: ShutdownService) {}

  /** Up only while the application is ready: down from the moment that a shutdown begins. */
  isReady<const Key extends string = 'shutdown'>(
    key: Key = 'shutdown' as Key,
  ): ShutdownHealth<Key> {
    const { state } = this.shutdown;
    this.wasAskedIfReady = true;
    return {
      [key]: state === 'ready' ? { status: 'up' } : { status: 'down', state },
    } as ShutdownHealth<Key>;
  }
}
