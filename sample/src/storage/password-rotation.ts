import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { config } from '../config.js';
import { Database } from './database.js';

/** On SIGHUP the pool is replaced by one with the password that is now in the file. */
@Injectable()
export class PasswordRotation implements OnModuleInit {
  constructor(private readonly database: Database) {}

  onModuleInit(): void {
    if (!config.databaseUrl || !config.databasePasswordFile) return;
    process.on('SIGHUP', () => {
      this.database.reconnect().then(
        () => Logger.log('reconnected', 'Database'),
        (error: unknown) => Logger.error(error, 'Database'),
      );
    });
  }
}
