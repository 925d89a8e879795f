import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AppRun } from '../core/app-run.js';
import { offerPort } from '../process/ports.js';
import { isPlainClose } from '../process/reason.js';
import { messageOf } from '../util/text.js';
import { onAbort } from '../util/waiters.js';

/** The `probes` option: `/ready` and `/live` on a port of their own, until the shutdown has ended. */
export async function openProbePort(port: number, run: AppRun): Promise<void> {
  if (run.state !== 'stopped') await run.once(serve, () => serve(port, run));
}

async function serve(port: number, run: AppRun): Promise<void> {
  const closing = new AbortController();
  const close = (): void => closing.abort();
  run.events.subscribe((event) => {
    if (event.type === 'begin' && isPlainClose(event.reason)) offerPort(close, closing.signal);
    if (event.type === 'end') close();
  });
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0];
    const readiness = run.state === 'ready' && !run.isAboutToListen ? 200 : 503;
    const status = path === '/ready' ? readiness : path === '/live' ? 200 : 404;
    response.writeHead(status, { 'Content-Type': 'application/json', Connection: 'close' });
    response.end(JSON.stringify({ state: run.state }));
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
  onAbort(closing.signal, () => server.close().closeAllConnections());
}
