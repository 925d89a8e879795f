import { afterAll, beforeAll } from '@jest/globals';

/** A server for the tests of this block. The result is filled in before the first of them. */
export function useServer(start) {
  const server = {};
  beforeAll(async () => void Object.assign(server, await start()), 120_000);
  afterAll(() => server.stop?.());
  return server;
}
