import { setTimeout } from 'node:timers/promises';
import { InjectQueue, Processor, WorkerHost } from '@nestjs/bullmq';
import { Queue, type Job } from 'bullmq';
import { Database } from '../storage/database.js';

/** A BullMQ processor, with nothing in it about shutdown. */
@Processor('receipts', { concurrency: 32 })
export class Receipts extends WorkerHost {
  constructor(
    private readonly database: Database,
    @InjectQueue('receipts') private readonly queue: Queue,
  ) {
    super();
  }

  async request(id: number): Promise<void> {
    await this.queue.add('render', { id }, { removeOnComplete: true });
  }

  async process({ data: { id } }: Job<{ id: number }>): Promise<void> {
    // This stands in for rendering a PDF.
    await setTimeout(100);
    await this.database.query(
      'UPDATE orders SET receipt = $1 WHERE id = $2',
      `receipt-${id}.pdf`,
      id,
    );
  }
}
