import { Server } from 'node:net';
import { nextTurn, systemClock } from '../engine/clock.js';

const ACCEPT_QUEUE_MS = 250;

/** Stops accepting, and leaves open connections alone. */
export async function closeListener(server: Server): Promise<void> {
  // What the kernel has accepted for us is reset when the listener closes, so take it first.
  const giveUpAt = systemClock.now() + ACCEPT_QUEUE_MS;
  let accepted = false;
  const onConnection = (): void => void (accepted = true);
  server.on('connection', onConnection);
  // The first turn may end without a poll for I/O.
  await nextTurn();
  do {
    accepted = false;
    await nextTurn();
  } while (accepted && systemClock.now() < giveUpAt);
  server.off('connection', onConnection);
  // The `close()` of an HTTP server would also cut responses that are still being written.
  if (server.listening) Server.prototype.close.call(server);
}
