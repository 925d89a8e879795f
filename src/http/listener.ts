import { Server } from 'node:net';
import { announceLimit, stepLimit, type Limits } from '../core/limits.js';
import { Phase } from '../core/phase.js';
import { isPlainClose, type ShutdownReason } from '../process/reason.js';
import { nextTurn, systemClock } from '../util/clock.js';
import { patch } from '../util/patch.js';
import { formatMs } from '../util/text.js';
import { Waiters } from '../util/waiters.js';

/** In Node 20 to 26 the handle calls `onconnection` with each connection that it has accepted. Bun's does not. */
interface ListeningServer extends Server {
  readonly _handle?: { onconnection(...args: unknown[]): void };
}

/**
 * How long a listener may take to empty its queue: a quarter of the time that Intake is sure to have,
 * so that most is left for the requests. A bare `close()` expects no traffic, and takes none.
 */
export function acceptLimit(reason: ShutdownReason, limits: Limits): number {
  if (isPlainClose(reason)) return 0;
  return stepLimit(limits, limits.timeout - announceLimit(limits), Phase.Intake) / 4;
}

/**
 * Stops accepting, and leaves open connections alone.
 *
 * The kernel resets the connections that still wait in a listener's queue when it closes, though their
 * clients have sent requests. So the queue is emptied first. If that takes more than `acceptMs`, the
 * listener is closed all the same, and the promise rejects.
 */
export async function closeListener(server: Server, acceptMs: number): Promise<void> {
  if (!server.listening) return;
  // Other code that closes it too is not told that "the server is not running".
  patch(server, 'close', (proceed, [callback]) =>
    proceed(typeof callback === 'function' ? () => callback() : callback),
  );
  // The `close()` of an HTTP server would also cut responses that are still being written.
  const close = (): unknown => server.listening && Server.prototype.close.call(server);
  const handle = (server as ListeningServer)._handle;
  if (acceptMs === 0 || !handle?.onconnection) return void close();

  // Node accepts one connection in each turn of the event loop. Serving them would make the turns
  // slow, and under load the queue would never get empty. So they are held until the close.
  const held = new Waiters();
  let accepted = 0;
  patch(handle, 'onconnection', (proceed, args) => {
    accepted++;
    void held.wait().then(() => proceed(...args));
    // The listener closes once the first is served: with no connection, Node would emit `close` at once.
    if (accepted === 1) void held.wait().then(close);
  });
  const isEmpty = await untilTurnAcceptsNone(() => accepted, acceptMs);
  if (accepted === 0) return void close();
  held.wake();
  // In this turn, what their clients have already sent is read.
  await nextTurn();
  if (isEmpty) return;
  throw new Error(
    `connections were still arriving after ${formatMs(acceptMs)}, and any that had not been accepted ` +
      "were reset. Set ShutdownModule's readinessDelay so that traffic has ended by then, or raise its timeout.",
  );
}

/** Resolves with false if even a turn that began after `ms` has accepted a connection. */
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
