import { Entry } from '../tracking/entry.js';
import type { Handlers } from './handlers.js';
import { nameOf } from './route-name.js';
import type { ServerDrain } from './server-drain.js';

const STALL_MS = 3000;

/**
 * After a crash, the request in which it happened may never be answered. This cuts each request
 * that has no handler left which could end, and on which no byte has moved for `STALL_MS`.
 */
export function cutStalled(servers: ServerDrain, handlers: Handlers): void {
  // Only a wait for the handlers forces the collection that finds those which can never end.
  void handlers.onIdle();
  for (const response of servers.pending()) {
    const { req: request } = response;
    const watch = (): unknown => response.setTimeout(STALL_MS);
    watch();
    response.on('timeout', () => {
      if (response.writableEnded || handlers.handled().has(request)) return watch();
      // It counts as a handler that was given up, and so the report names it.
      const cut = new Entry(nameOf(request));
      handlers.add(cut);
      cut.giveUp();
      handlers.dropOrphan(response);
      request.socket.destroy();
    });
  }
}
