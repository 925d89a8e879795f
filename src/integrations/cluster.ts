import nodeCluster from 'node:cluster';
import { processListeners } from '../process/process-listeners.js';
import { defineIntegration } from './integration.js';

/**
 * When a worker of `node:cluster` loses its primary, Node emits `disconnect` on the worker. It then exits at
 * once, unless `exitedAfterDisconnect` says that the disconnect was planned. This integration sets that flag,
 * and begins a shutdown instead.
 */
export const cluster = defineIntegration({
  option: 'cluster',
  package: 'node:cluster',
  versions: 'Node 20 to 26',
  setUp(kit) {
    const { worker } = nodeCluster;
    if (!worker || kit.host.settings.isTesting) return;
    const emitter: { emit(event: string, error?: NodeJS.ErrnoException): boolean } = worker;
    kit.patch(emitter, 'emit', (proceed, args) => {
      // A message to a primary that has just gone fails with EPIPE. That is not a crash, and `disconnect`
      // follows.
      const isLostMessage = args[0] === 'error' && args[1]?.code === 'EPIPE';
      const result = isLostMessage && !worker.listenerCount('error') ? false : proceed(...args);
      const run = kit.host.currentRun();
      const hasWork = run.state !== 'stopped' || processListeners.isExiting;
      if (args[0] === 'disconnect' && !worker.exitedAfterDisconnect && hasWork) {
        worker.exitedAfterDisconnect = true;
        run.exit({ kind: 'disconnect' });
      }
      return result;
    });
  },
});
