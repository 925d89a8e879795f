import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';
import { Redis } from 'ioredis';
import { config } from '../config.js';

@Injectable()
export class Cache implements OnModuleDestroy {
  private readonly redis = config.redisUrl ? new Redis(config.redisUrl) : undefined;

  async set(key: string, value: string): Promise<void> {
    await this.redis?.set(key, value, 'EX', 600);
  }

  async onModuleDestroy(): Promise<void> {
    if (!this.redis) return;
    await this.redis.quit();
    Logger.log('closed', 'Redis');
  }
}
