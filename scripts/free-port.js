import { once } from 'node:events';
import { createServer } from 'node:net';

// Below the ports that the kernel hands out by itself, so that no connection takes one meanwhile.
// Each Jest worker has a range of its own, for the same reason.
const RANGE = 1000;
const FIRST = 10_000 + RANGE * (Number(process.env.JEST_WORKER_ID ?? 0) % 6);
let next = Math.floor(Math.random() * RANGE);

/** A loopback port that nothing listens on. */
export async function freePort() {
  for (let attempt = 0; attempt < RANGE; attempt++) {
    const port = FIRST + (next++ % RANGE);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if (error.code === 'EADDRINUSE') continue;
      throw error;
    }
    await once(server.close(), 'close');
    return port;
  }
  throw new Error(`No port from ${FIRST} to ${FIRST + RANGE - 1} is free.`);
}
