// Sessions with `clean: false`. The consumers' suite has the one whose messages are all sent again.
import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import mqtt from 'mqtt';
import { startMosquitto } from '../../scripts/servers.js';
import { afterTest } from '../support/cleanup.js';
import { launch } from '../support/launch.js';
import { useServer } from '../support/use-server.js';

const broker = useServer(startMosquitto);

const TEN = Array.from({ length: 10 }, (_, index) => `m${index}`);
const written = (app) => TEN.filter((name) => app.said.includes(`wrote ${name}`));

/** Nest's options, and the QoS with which messages are published. */
const NEVER_SENT_AGAIN = [
  ['a subscription of QoS 0', { subscribeOptions: { qos: 0 } }, 1],
  ['MQTT 5 with no expiry', { protocolVersion: 5 }, 1],
  ['messages of QoS 0', {}, 0],
];

async function onTopic(options, qos) {
  const queue = randomUUID();
  const client = await mqtt.connectAsync(broker.url);
  afterTest(() => client.endAsync());
  const send = (name) => client.publishAsync(queue, JSON.stringify(name), { qos });
  /** The result stops it. */
  const keepSending = (name) => {
    const timer = setInterval(() => void send(name), 10);
    afterTest(() => clearInterval(timer));
    return () => clearInterval(timer);
  };
  async function subscriber(config = {}, clientId = queue) {
    const common = { kind: 'mqtt', url: broker.url, queue };
    const app = launch('consumers', { ...common, mqtt: { ...options, clientId }, ...config });
    // Nest is ready before the broker has confirmed its subscription.
    await app.ready();
    await app.waitFor('began probe').finally(keepSending('probe'));
    return app;
  }
  async function drainWithOneHeld(app) {
    await send('held');
    await app.waitFor('began held');
    await app.terminateUntil('intake');
  }
  return { queue, send, keepSending, subscriber, drainWithOneHeld };
}

async function expectCleanEnd(app) {
  for (const name of ['held', 'request']) app.open(name);
  await app.expectExit(0);
  expect(app.report.clean).toBe(true);
}

test.each(NEVER_SENT_AGAIN)(
  'with %s, what comes during the drain is handled',
  async (_, ...how) => {
    const { send, subscriber, drainWithOneHeld } = await onTopic(...how);
    const app = await subscriber();
    await drainWithOneHeld(app);
    for (const name of TEN) await send(name);
    await app.waitFor('wrote m9');
    await expectCleanEnd(app);
    expect(written(app)).toEqual(TEN);
  },
);

test.each(NEVER_SENT_AGAIN)(
  'with %s, handlers that overlap do not hold the shutdown',
  async (_, ...how) => {
    const { keepSending, subscriber } = await onTopic(...how);
    const app = await subscriber({ takesMs: 300, options: { timeout: '10s' } });
    keepSending('steady');
    await app.waitFor('began steady');
    app.kill();
    await expectCleanEnd(app);
    const count = (line) => app.said.filter((said) => said === line).length;
    expect(count('wrote steady')).toBe(count('began steady'));
  },
);

test.each(NEVER_SENT_AGAIN.slice(0, 2))(
  'with %s, a shared group gets it to another replica',
  async (_, ...how) => {
    const { queue, send, subscriber, drainWithOneHeld } = await onTopic(...how);
    const topic = `$share/replicas/${queue}`;
    const app = await subscriber({ topic });
    await drainWithOneHeld(app);
    const other = await subscriber({ topic }, 'other');
    for (const name of TEN) await send(name);
    await other.waitFor('wrote m9');
    await expectCleanEnd(app);
    expect([written(app), written(other)]).toEqual([[], TEN]);
  },
);

test.each([false, true])(
  'an MQTT 5 session with an expiry leaves it to the next process (shared: %s)',
  async (isShared) => {
    const options = { protocolVersion: 5, properties: { sessionExpiryInterval: 600 } };
    const { queue, send, subscriber, drainWithOneHeld } = await onTopic(options, 1);
    const topic = isShared ? `$share/replicas/${queue}` : queue;
    const app = await subscriber({ topic });
    await drainWithOneHeld(app);
    for (const name of TEN) await send(name);
    await expectCleanEnd(app);
    const next = await subscriber({ topic });
    await next.waitFor('wrote m9');
    expect([written(app), written(next)]).toEqual([[], TEN]);
  },
);
