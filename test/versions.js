// The versions that `npm run test:versions` installs. The root has the newest of each package, and
// test/nest11 the most common. A test holds docs/integrations.md to the ends of each range.

export const SETS = {
  oldest: {
    '@golevelup/nestjs-rabbitmq': '4.0.0',
    amqplib: '0.10.0',
    bull: '4.0.0',
    bullmq: '4.0.0',
    croner: '6.0.2',
    'graphile-worker': '0.15.1',
    kafkajs: '2.0.0',
    'pg-boss': '9.0.0',
    'sqs-consumer': '7.4.0',
    typeorm: '0.3.0',
  },

  // On each side of a change that an integration has to follow.
  'between-1': {
    '@golevelup/nestjs-rabbitmq': '5.0.0',
    bullmq: '4.18.3',
    'graphile-worker': '0.17.3',
    'pg-boss': '10.0.0',
    'sqs-consumer': '7.5.0',
  },
  'between-2': { bullmq: '5.34.0', 'pg-boss': '11.0.0', 'sqs-consumer': '8.2.0' },
  'between-3': { bullmq: '5.45.0', 'pg-boss': '12.17.0' },
  'between-4': { 'pg-boss': '12.18.0' },

  // These must get a warning, and work as on Nest alone.
  'too-old': { amqplib: '0.8.0', 'sqs-consumer': '7.3.0' },

  // This client has native code, which takes minutes to compile where it cannot be downloaded.
  'confluent-oldest': { '@confluentinc/kafka-javascript': '1.0.0' },
  'confluent-newest': { '@confluentinc/kafka-javascript': '1.11.1' },

  'vendure-oldest': { '@vendure/core': '3.3.4' },
  'vendure-newest': { '@vendure/core': '3.8.2', '@vendure/job-queue-plugin': '3.8.2' },
};

/** What is installed beside a package, so that it loads that version and not the one of test/nest11. */
export const COMPANIONS = {
  bull: { '@nestjs/bull': '11.0.5' },
  bullmq: { '@nestjs/bullmq': '11.0.5', ioredis: '5.11.1' },
  typeorm: { '@nestjs/typeorm': '11.0.3' },
};
