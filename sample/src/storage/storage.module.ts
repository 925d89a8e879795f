import { Module } from '@nestjs/common';
import { Cache } from './cache.js';
import { Database } from './database.js';
import { PasswordRotation } from './password-rotation.js';

@Module({
  providers: [{ provide: Database, useFactory: () => Database.open() }, Cache, PasswordRotation],
  exports: [Database, Cache],
})
export class StorageModule {}
