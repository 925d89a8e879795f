import { repeat } from '../util/clock.js';
import type { Request, Response } from './event-stream.js';
import type { Handlers } from './handlers.js';
import { nameOf } from './route-name.js';
import type { ServerDrain } from './server-drain.js';

const bytesOf = ({ socket }: Request): number => socket.bytesRead + socket.bytesWritten;

/**
 * After a crash, the request in which it happened may never be answered. This cuts each request
 * that has no handler left which could end, and on which no byte has moved for `stallMs`.
 * It goes on until all connections have closed.
 */
export function cutStalled(
  servers: ServerDrain,
  handlers: Handlers,
  stallMs: number,
  onCut: (name: string) => void,
): void {
  const measure = (): Map<Response, number> =>
    new Map(servers.pending().map((response) => [response, bytesOf(response.req)]));
  let before = measure();
  // Only a wait for the handlers forces the collection that finds those which can never end.
  void handlers.onIdle();
  const stop = repeat(stallMs, () => {
    const [now, handled] = [measure(), handlers.handled()];
    for (const [response, bytes] of now) {
      const { req: request } = response;
      if (before.get(response) !== bytes || response.writableEnded || handled.has(request))
        continue;
      onCut(nameOf(request));
      handlers.dropOrphan(response);
      request.socket.destroy();
    }
    before = now;
  });
  void servers.onIdle().then(stop);
}
