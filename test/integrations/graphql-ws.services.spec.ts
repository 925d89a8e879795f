import { beforeAll, expect, test } from '@jest/globals';
import { createClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import { bundleFixture, EXTERNAL } from '../support/bundle-fixtures.js';
import { afterTest } from '../support/cleanup.js';
import { deferred } from '../support/deferred.js';
import { FIXTURES, launch } from '../support/launch.js';

const external = [
  ...EXTERNAL,
  '@apollo/gateway',
  '@apollo/subgraph*',
  '@as-integrations/*',
  'fsevents',
  'ts-morph',
];
beforeAll(() => bundleFixture(FIXTURES, 'graphql-ws', { minify: true, external }), 60_000);

async function connect(fixture, config = {}) {
  const app = launch(fixture, config);
  const closed = deferred();
  const client = createClient({
    url: `ws://127.0.0.1:${await app.ready()}/graphql`,
    webSocketImpl: WebSocket,
    retryAttempts: 0,
    on: { closed: ({ code }) => closed.resolve(code) },
    lazy: false,
    onNonLazyError() {},
  });
  afterTest(() => client.terminate());
  /** The first result of an operation, or the code with which its socket was closed. */
  const first = (query) =>
    new Promise((resolve) =>
      client.subscribe(
        { query },
        { next: resolve, error: (error) => resolve(error.code ?? error), complete() {} },
      ),
    );
  return { app, first, closed: closed.promise };
}

test.each([
  [true, { data: { __typename: 'Mutation', subscription: 'a' } }],
  [false, 1001],
])('with the integration on: %s, a running mutation gets %j', async (graphqlWs, outcome) => {
  // A subscription that was waited for would outlast the test.
  const options = { timeout: '10m', integrations: { graphqlWs } };
  const { app, first, closed } = await connect('graphql-ws.min', { options });
  await first('# A comment.\nsubscription Ticks { ticks }');
  const reply = first('mutation { ...on Mutation { __typename } subscription: save(name: "a") }');
  await app.waitFor('began a');
  await app.terminateUntil('intake');
  app.open('a');
  expect([await reply, await closed]).toEqual([outcome, 1001]);
  await app.expectExit(0);
});

test('operations give the same with the module and without', async () => {
  const observe = async (hasModule) => {
    const { first } = await connect('graphql-ws', { hasModule });
    return Promise.all(['{ hello }', '{ unknown }', 'subscription { ticks }'].map(first));
  };
  const [alone, withModule] = await Promise.all([false, true].map(observe));
  expect(withModule).toEqual(alone);
  expect(alone[0]).toEqual({ data: { hello: 'hello' } });
});
