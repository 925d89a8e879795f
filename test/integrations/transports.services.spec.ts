import { describe, expect, test } from '@jest/globals';
import { Transport } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import {
  startKafka,
  startMosquitto,
  startNats,
  startRabbitMq,
  startRedis,
} from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { clientProxySuite } from '../support/client-proxy-suite.js';
import { MOCK_CLUSTER_CONSUMER } from '../support/kafka.js';
import { startMicroservice, transportSuite } from '../support/transport-suite.js';
import { useServer } from '../support/use-server.js';

process.env.KAFKAJS_NO_PARTITIONER_WARNING = '1';

const BROKERS = {
  redis: {
    start: startRedis,
    options: ({ port }) => ({
      server: {
        transport: Transport.REDIS,
        options: { host: '127.0.0.1', port, retryAttempts: 100, retryDelay: 100 },
      },
    }),
  },
  nats: {
    start: startNats,
    options: ({ url }) => ({
      server: { transport: Transport.NATS, options: { servers: [url], gracefulShutdown: true } },
    }),
  },
  rabbitmq: {
    start: startRabbitMq,
    options: ({ url }, queue) => ({
      server: {
        transport: Transport.RMQ,
        options: { urls: [url], queue, noAck: false, prefetchCount: 2 },
      },
      client: { transport: Transport.RMQ, options: { urls: [url], queue } },
    }),
  },
  mqtt: {
    start: startMosquitto,
    options: ({ url }) => ({ server: { transport: Transport.MQTT, options: { url } } }),
  },
  kafka: {
    start: startKafka,
    options: ({ url }, groupId) => ({
      server: {
        transport: Transport.KAFKA,
        options: {
          client: { brokers: [url], logLevel: 0 },
          consumer: { groupId, ...MOCK_CLUSTER_CONSUMER },
          subscribe: { fromBeginning: true },
        },
      },
    }),
  },
};

describe.each(Object.keys(BROKERS))('%s', (name) => {
  const broker = useServer(BROKERS[name].start);
  const configure = (prefix) => BROKERS[name].options(broker, prefix);
  transportSuite(name, configure);
  const withOptions = (more) => (prefix) => {
    const { server } = configure(prefix);
    return { server: { ...server, options: { ...server.options, ...more } } };
  };

  if (name === 'redis') {
    clientProxySuite(configure);

    test('with wildcards it exits promptly', async () => {
      const { app } = await startMicroservice(withOptions({ wildcards: true }), {
        options: { timeout: '10m' },
      });
      app.kill();
      await app.expectExit(0);
    });
  }

  if (name === 'kafka') {
    test("with autoCommit off, the handler's own commit holds", async () => {
      const { app, client, prefix, relaunch } = await startMicroservice(
        withOptions({ run: { autoCommit: false } }),
      );
      const send = (job) =>
        lastValueFrom(client.emit(`${prefix}.committed`, { key: 'one', value: { name: job } }));
      await send('a');
      await app.waitFor('began a');
      await app.terminateUntil('intake');
      app.open('a');
      await app.expectExit(0);
      await send('b');
      expect(await relaunch().waitFor(/^began/)).toBe('began b');
    });
  }

  test('nothing is received after the trigger, and a broker that keeps messages has just the rest', async () => {
    const { app, emit, request, relaunch } = await startMicroservice(configure);
    const reply = request('a');
    await app.waitFor('began a');
    await app.terminateUntil('intake');
    await emit('late');
    await app.settle();
    app.open('a');
    await reply;
    await app.expectExit(0);
    expect(app.said).not.toContain('began late');
    // Nest 11's NATS server would sleep for 10 s here.
    expect(app.step('Nest servers').durationMs).toBeLessThan(9000);
    if (name !== 'rabbitmq' && name !== 'kafka') return;

    const next = relaunch();
    await next.waitFor('began late');
    await next.settle();
    expect(next.said).not.toContain('began a');
  });

  test('with the broker frozen the step times out and is named, and the rest still runs', async () => {
    const { app } = await startMicroservice(configure, { options: { timeout: '2s' } });
    broker.freeze();
    afterTest(broker.thaw);
    app.kill();
    await app.expectExit(1);
    expect(app.step(`microservice ${name}`).status).toBe('timed-out');
    app.expectOrder('database closed', 'phase final');
  });

  // It is the last of this block, as it leaves no broker.
  test('with the broker down the shutdown still ends', async () => {
    const { app, client } = await startMicroservice(configure, { options: { timeout: '2s' } });
    await client.close();
    await broker.stop();
    app.kill();
    await app.exit;
    expect(app.step(`microservice ${name}`)).toBeDefined();
    app.expectOrder('database closed', 'phase final');
  });
});
