import { amqplib } from './amqplib.js';
import { bull } from './bull.js';
import { bullmq } from './bullmq/bullmq.js';
import { clientProxy } from './client-proxy.js';
import { cluster } from './cluster.js';
import { confluentKafka } from './confluent-kafka.js';
import { croner } from './croner.js';
import { eventEmitter } from './event-emitter.js';
import { golevelupRabbitmq } from './golevelup-rabbitmq.js';
import { graphileWorker } from './graphile-worker.js';
import { graphqlWs } from './graphql-ws.js';
import { kafkajs } from './kafkajs.js';
import { pgBoss } from './pg-boss.js';
import { schedule } from './schedule.js';
import { sqsConsumer } from './sqs-consumer.js';
import { terminus } from './terminus.js';
import { custom } from './transports/custom.js';
import { grpc } from './transports/grpc.js';
import { kafka } from './transports/kafka.js';
import { mqtt } from './transports/mqtt.js';
import { nats } from './transports/nats.js';
import { rabbitmq } from './transports/rabbitmq.js';
import { redis } from './transports/redis.js';
import { tcp } from './transports/tcp.js';
import { typeorm } from './typeorm.js';
import { vendure } from './vendure.js';
import { websockets } from './websockets.js';

/**
 * All integrations. The first one that recognises an object gets it. `custom` recognises any transport
 * server, and so must come after the specific transports.
 */
export const INTEGRATIONS = [
  bullmq,
  bull,
  sqsConsumer,
  golevelupRabbitmq,
  amqplib,
  pgBoss,
  graphileWorker,
  kafkajs,
  confluentKafka,
  vendure,
  schedule,
  croner,
  eventEmitter,
  websockets,
  graphqlWs,
  tcp,
  grpc,
  redis,
  nats,
  rabbitmq,
  kafka,
  mqtt,
  custom,
  clientProxy,
  typeorm,
  terminus,
  cluster,
] as const;

// The public type is taken from this list, so that the package's declarations need nothing of an `Integration`.
export const INTEGRATION_NAMES = INTEGRATIONS.map(({ option }) => option);

/** A key of the `integrations` option. */
export type IntegrationName = (typeof INTEGRATION_NAMES)[number];
