import { Module } from '@nestjs/common';
import { StorageModule } from '../storage/storage.module.js';
import { Pricing } from './pricing.js';
import { QuotesController } from './quotes.controller.js';

@Module({ imports: [StorageModule], controllers: [QuotesController], providers: [Pricing] })
export class QuotesModule {}
