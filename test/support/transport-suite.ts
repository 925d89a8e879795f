import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { ClientProxyFactory } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { afterTest } from './cleanup.js';
import { launch } from './launch.js';

Logger.overrideLogger(false);

/**
 * Starts the microservice fixture, and a real client of it. `configure` is given a unique prefix,
 * and gives Nest's options for the `server` and, if they differ, for the `client`.
 */
export async function startMicroservice(configure, config = {}) {
  const prefix = randomUUID();
  const { server, client: clientOptions = server } = await configure(prefix);
  const relaunch = () => launch(config.fixture ?? 'microservice', { prefix, server, ...config });
  const app = relaunch();
  const client = ClientProxyFactory.create(clientOptions);
  afterTest(() => client.close());
  for (const name of ['request', 'rows']) client.subscribeToResponseOf?.(`${prefix}.${name}`);
  const isGrpc = 'getService' in client;
  await Promise.all([app.ready(), 'subscribeToResponseOf' in client && client.connect()]);

  const request = (name) =>
    lastValueFrom(
      isGrpc
        ? client.getService('Work').request({ name })
        : client.send(`${prefix}.request`, { name }),
    );
  const emit = (name) =>
    lastValueFrom(client.emit(`${prefix}.event`, { name }), { defaultValue: undefined });
  /** Reads a stream of two rows, of which the gate `last` holds the second. */
  const readRows = () => {
    const rows = [];
    const stream = isGrpc ? client.getService('Work').rows({}) : client.send(`${prefix}.rows`, {});
    return stream
      .forEach(({ name }) => rows.push(name))
      .then(
        () => ({ rows }),
        ({ code }) => ({ rows, code }),
      );
  };
  return { app, client, request, readRows, emit, relaunch, prefix };
}

/** What must hold for every transport. */
export function transportSuite(name: string, configure, { hasEvents = true } = {}) {
  test.each([
    ['microservice', true],
    ['microservice.min', false],
  ])(
    'a running request is answered while the database is open (%s, hybrid: %s)',
    async (fixture, hybrid) => {
      const { app, request } = await startMicroservice(configure, { fixture, hybrid });
      const reply = request('a');
      await app.waitFor('began a');
      await app.terminateUntil('intake');
      app.open('a');
      expect(await reply).toEqual({ name: 'a' });
      await app.expectExit(0);
      app.expectOrder('wrote a', 'phase drain', 'database closed');
      expect(app.step(`microservice ${name}`)).toMatchObject({ phase: 'intake', status: 'ok' });
      expect(app.report.unansweredAddresses).toEqual([]);
      expect(app.output).not.toContain('could not attach');
    },
  );

  test('a stream is awaited like a request', async () => {
    const { app, readRows } = await startMicroservice(configure, {
      options: { timeout: '10s', reserve: 0 },
    });
    const result = readRows();
    await app.waitFor('began last');
    app.kill();
    await app.waitFor('phase intake');
    // More than a tenth of `timeout`.
    await setTimeout(1200);
    app.open('last');
    expect(await result).toEqual({ rows: ['first', 'last'] });
    await app.expectExit(0);
  });

  test('a stream that outlasts its time ends with an error, and fails the shutdown', async () => {
    const { app, readRows } = await startMicroservice(configure, {
      options: { timeout: '4s', reserve: '3s' },
    });
    const result = readRows();
    await app.waitFor('began last');
    app.kill();
    expect(await result).toEqual({ rows: ['first'], code: name === 'grpc' ? 14 : 'SHUTTING_DOWN' });
    await app.expectExit(1);
  });

  // Kafka's server has no such option.
  if (name !== 'kafka') {
    test("its own gracePeriod limits the wait for a handler, and Nest's close() waits no more", async () => {
      const withLimit = async (prefix) => {
        const { server, client = server } = await configure(prefix);
        const options = { ...server.options, gracefulShutdown: true, gracePeriod: 1500 };
        return { server: { ...server, options }, client };
      };
      const { app, request } = await startMicroservice(withLimit, { options: { timeout: '10m' } });
      request('a').catch(() => {});
      await app.waitFor('began a');
      app.kill();
      await app.expectExit(1);
      expect(app.step(`microservice ${name}`).error).toContain('timed out after 1.5 s');
      expect(app.step('Nest servers').durationMs).toBeLessThan(1400);
    });
  }

  if (hasEvents) {
    test('both handlers of a running event finish', async () => {
      const { app, emit } = await startMicroservice(configure);
      await emit('a');
      await app.waitFor('began a');
      await app.terminateUntil('intake');
      app.open('a');
      await app.waitFor('began a chained');
      await app.settle();
      app.open('a chained');
      await app.expectExit(0);
      app.expectOrder('wrote a', 'wrote a chained', 'phase drain');
      expect(app.report.unansweredAddresses).toEqual([]);
    });
  }

  test('without the integration the database closes under the handler', async () => {
    const { app, request } = await startMicroservice(configure, {
      options: { runningCalls: false, integrations: { microservices: false } },
    });
    request('a').catch(() => {});
    await app.waitFor('began a');
    await app.expectLossOf('a');
  });
}
