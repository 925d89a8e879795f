import { once } from 'node:events';
import { createServer } from 'node:http';
import { messageOf } from '../engine/text.js';
import { onAbort } from '../work/activity.js';
import type { Extension, Host } from '../nest/extension.js';

/** The `probes` option: `/ready` and `/live` on a port of their own, until the shutdown has ended. */
export function probePort(host: Host): Extension {
  const ended = new AbortController();
  let listening: Promise<void> | undefined;
  return {
    onOptions() {
      const { probes } = host.settings;
      if (probes && host.state !== 'stopped')
        return (listening ??= serve(host, probes.port, ended.signal));
    },
    onEvent({ type }) {
      if (type === 'end') ended.abort();
    },
  };
}

async function serve(host: Host, port: number, ended: AbortSignal): Promise<void> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    const readiness = host.state === 'ready' ? 200 : 503;
    const status = path === '/ready' ? readiness : path === '/live' ? 200 : 404;
    response.writeHead(status, { 'Content-Type': 'application/json', Connection: 'close' });
    response.end(JSON.stringify({ state: host.state }));
  });
  // The probes alone do not keep a finished script alive.
  server.on('connection', (socket) => socket.unref());
  try {
    await once(server.listen(port), 'listening');
  } catch (cause) {
    const message = `ShutdownModule: probes.port ${port} cannot be opened (${messageOf(cause)})`;
    throw new Error(`${message}. Choose a port that nothing else uses.`, { cause });
  }
  server.unref();
  onAbort(ended, () => server.close().closeAllConnections());
}
