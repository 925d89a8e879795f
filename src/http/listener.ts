// Closes a server's listening socket without resetting the connections that wait in the kernel's queue.
import { Server } from 'node:net';
import { announceLimit, stepLimit, type Limits } from '../core/limits.js';
import { Phase } from '../core/phase.js';
import { isPlainClose, type ShutdownReason } from '../process/reason.js';
import { nextTurn, systemClock } from '../util/clock.js';
import { patch } from '../util/patch.js';
import { formatMs } from '../util/text.js';
import { Waiters } from '../util/waiters.js';

/**
 * In Node 20 to 26, a server's handle calls `onconnection` with each connection that it has accepted. Bun's
 * handle does not.
 */
interface ListeningServer extends Server {
  readonly _handle?: { onconnection(...args: unknown[]): void };
}

/**
 * How long a listener may take to empty its queue of connections. It is a quarter of the time that Intake
 * has after the hooks of Announce, so that most of that time is left for the requests. A bare `close()` expects no
 * traffic, and gets no time.
 */
export function acceptLimit(reason: ShutdownReason, limits: Limits): number {
  if (isPlainClose(reason)) return 0;
  return stepLimit(limits, limits.timeout - announceLimit(limits), Phase.Intake) / 4;
}

/**
 * Stops accepting connections, and leaves the open ones alone.
 *
 * When a listener closes, the kernel resets the connections that still wait in its queue, even though their
 * clients have sent requests. So the queue is emptied first. If that takes more than `acceptMs`, the listener
 * is closed anyway, and the promise rejects.
 */
export async function closeListener(server: Server, acceptMs: number): Promise<void> {
  if (!server.listening) return;
  // Other code may call `server.close()` later. Keep Node's "Server is not running" error from its callback.
  patch(server, 'close', (proceed, [callback]) =>
    proceed(typeof callback === 'function' ? () => callback() : callback),
  );
  // This is `net.Server`'s `close()`. An HTTP server's own would also cut responses that are still being
  // written.
  const close = (): unknown => server.listening && Server.prototype.close.call(server);
  const handle = (server as ListeningServer)._handle;
  if (acceptMs === 0 || !handle?.onconnection) return void close();

  // Node accepts one connection in each turn of the event loop. Serving the connections would make the turns
  // slow, and under load the queue would never become empty. So they are held back until the listener closes.
  const held = new Waiters();
  let accepted = 0;
  patch(handle, 'onconnection', (proceed, args) => {
    accepted++;
    void held.wait().then(() => proceed(...args));
    // Close the listener only after the first connection has been passed to the server. With no connection,
    // Node would emit `close` at once.
    if (accepted === 1) void held.wait().then(close);
  });
  const isEmpty = await untilTurnAcceptsNone(() => accepted, acceptMs);
  if (accepted === 0) return void close();
  held.wake();
  // During this turn, Node reads what the clients of those connections have already sent.
  await nextTurn();
  if (isEmpty) return;
  throw new Error(
    `connections were still arriving after ${formatMs(acceptMs)}, and any that had not been accepted ` +
      "were reset. Set ShutdownModule's readinessDelay so that traffic has ended by then, or raise its timeout.",
  );
}

/**
 * Resolves with true after a turn of the event loop in which no connection was accepted. Resolves with false
 * if even a turn that began after `ms` has accepted one.
 */
async function untilTurnAcceptsNone(accepted: () => number, ms: number): Promise<boolean> {
  const giveUpAt = systemClock.now() + ms;
  // The first turn may end without a poll for I/O.
  await nextTurn();
  for (;;) {
    const before = accepted();
    const isLast = systemClock.now() >= giveUpAt;
    await nextTurn();
    if (accepted() === before) return true;
    if (isLast) return false;
  }
}
