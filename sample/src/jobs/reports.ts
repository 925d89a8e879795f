import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Cron, CronExpression } from '@nestjs/schedule';
import { Database } from '../storage/database.js';

/** A cron job, with nothing in it about shutdown. A run that is cut leaves an unfinished row. */
@Injectable()
export class Reports {
  constructor(private readonly database: Database) {}

  @Cron(CronExpression.EVERY_SECOND)
  async write(): Promise<void> {
    const [report] = await this.database.query<{ id: number }>(
      'INSERT INTO reports DEFAULT VALUES RETURNING id',
    );
    // This stands in for a slow aggregation.
    await setTimeout(500);
    await this.database.query(
      'UPDATE reports SET finished = true, last_order = (SELECT max(id) FROM orders) WHERE id = $1',
      report!.id,
    );
  }
}
