import { BullModule } from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { config } from '../config.js';
import { StorageModule } from '../storage/storage.module.js';
import { Receipts } from './receipts.js';
import { Reports } from './reports.js';

@Module({
  imports: [
    StorageModule,
    ScheduleModule.forRoot(),
    BullModule.registerQueue({ name: 'receipts', connection: { url: config.redisUrl } }),
  ],
  providers: [Receipts, Reports],
  exports: [Receipts],
})
export class JobsModule {}
