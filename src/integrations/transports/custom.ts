import { Phase } from '../../core/phase.js';
import { idleTogether } from '../../tracking/activity.js';
import { settlesWithin } from '../../util/clock.js';
import { classNameOf } from '../../util/shape.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface CustomServer extends RpcServer {
  close(): unknown;
}

/**
 * The fallback for an unknown transport, which only its `close()` can stop. That may also end the connection on
 * which handlers reply, so the server is closed when it is idle, or else after a fifth of `timeout`. Clients
 * may connect to it, so this waits for the readiness delay, if another server causes one.
 */
export const custom = defineTransport<CustomServer>([], (kit, server) => {
  let isClosed = false;
  // Nest closes the server too, and a transport need not expect a second call.
  kit.patch(server, 'close', (proceed) => (isClosed ? undefined : proceed()));
  const { work } = drainServer(kit, server, {
    name: classNameOf(server) ?? 'custom',
    phase: Phase.Intake,
    isPushedTo: false,
    onListening: () => (isClosed = false),
    async stop({ budget }) {
      await settlesWithin(
        idleTogether(() => [work]),
        budget.graceMs,
      );
      const closed = server.close();
      isClosed = true;
      await closed;
    },
  });
});
