import { subscribe } from 'node:diagnostics_channel';
import type { Server } from 'node:net';

const listeners = new WeakMap<object, (server: Server) => void>();
let isSubscribed = false;

/** Calls back for each server that is about to listen with this function as its request handler. */
export function onUserServer(handler: object, listener: (server: Server) => void): void {
  listeners.set(handler, listener);
  if (isSubscribed) return;
  isSubscribed = true;
  subscribe('tracing:net.server.listen:asyncStart', (message) => {
    const { server } = message as { server: Server };
    for (const candidate of server.listeners('request')) listeners.get(candidate)?.(server);
  });
}
