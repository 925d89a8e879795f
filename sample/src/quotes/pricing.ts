import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { BackgroundWorker, Phase, type WorkerContext } from 'nestjs-predestroy';
import { Database } from '../storage/database.js';

export interface Quote {
  readonly id: number;
  readonly item: string;
  readonly price: number | null;
}

/** A pipeline: HTTP writes quotes, a scanner queues the unpriced ones, and two processors price them. */
@Injectable()
export class Pricing {
  private readonly queue: Quote[] = [];

  constructor(private readonly database: Database) {}

  /** It stops first, so that the processors have an end to reach. */
  @BackgroundWorker({ phase: Phase.Announce, onError: 'retry' })
  async scan({ signal }: WorkerContext): Promise<void> {
    while (!signal.aborted) {
      if (this.queue.length === 0) {
        this.queue.push(
          ...(await this.database.query<Quote>(
            'SELECT * FROM quotes WHERE price IS NULL ORDER BY id LIMIT 100',
          )),
        );
      }
      await setTimeout(200, undefined, { signal });
    }
  }

  /** They stop in Drain, once the queue is empty. Pricing a quote twice does no harm. */
  @BackgroundWorker({ instances: 2, onError: 'retry' })
  async process({ signal }: WorkerContext): Promise<void> {
    while (!signal.aborted || this.queue.length > 0) {
      const quote = this.queue.shift();
      if (quote)
        await this.database.query(
          'UPDATE quotes SET price = $1 WHERE id = $2',
          quote.item.length * 100,
          quote.id,
        );
      else await setTimeout(50);
    }
  }
}
