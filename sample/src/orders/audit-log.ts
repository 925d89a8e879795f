import { Injectable } from '@nestjs/common';
import { Phase, PreDestroy } from 'nestjs-predestroy';
import { Database } from '../storage/database.js';

const BATCH = 100;

/** Writes in batches, so that there is nearly always something to flush. */
@Injectable()
export class AuditLog {
  private readonly lines: string[] = [];

  constructor(private readonly database: Database) {}

  async record(line: string): Promise<void> {
    if (this.lines.push(line) >= BATCH) await this.flush();
  }

  @PreDestroy({ phase: Phase.Flush, timeout: '2s' })
  async flush(): Promise<void> {
    await this.database.query('INSERT INTO audit SELECT unnest($1::text[])', this.lines.splice(0));
  }
}
