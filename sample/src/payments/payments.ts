import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { Kafka } from 'kafkajs';
import { InjectExecutor, ShutdownService, TaskExecutor } from 'nestjs-predestroy';
import { startKafkaPump } from 'nestjs-predestroy/kafka';
import { config } from '../config.js';
import { Database } from '../storage/database.js';

/** Marks an order as paid for each message on `payments`, whose key is the order's id. */
@Injectable()
export class Payments implements OnApplicationBootstrap {
  constructor(
    private readonly shutdown: ShutdownService,
    private readonly database: Database,
    @InjectExecutor('payments') private readonly executor: TaskExecutor,
  ) {}

  onApplicationBootstrap(): Promise<void> {
    return startKafkaPump(this.shutdown, {
      consumer: new Kafka({ brokers: config.kafkaBrokers! }).consumer({
        groupId: 'orders',
        maxWaitTimeInMs: 500,
      }),
      topics: ['payments'],
      fromBeginning: true,
      executor: this.executor,
      handler: ({ message }) =>
        this.database.query('UPDATE orders SET paid = true WHERE id = $1', String(message.key)),
      onDeadLetter: ({ partition, message }) =>
        this.database.query(
          'INSERT INTO audit VALUES ($1)',
          `payment ${partition}@${message.offset} failed`,
        ),
    });
  }
}
