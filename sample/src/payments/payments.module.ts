import { Module } from '@nestjs/common';
import { ExecutorModule } from 'nestjs-predestroy';
import { StorageModule } from '../storage/storage.module.js';
import { Payments } from './payments.js';

@Module({
  imports: [StorageModule, ExecutorModule.register({ name: 'payments', concurrency: 8 })],
  providers: [Payments],
})
export class PaymentsModule {}
