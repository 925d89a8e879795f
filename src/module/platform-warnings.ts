import { isMainThread } from 'node:worker_threads';
import type { Log } from '../core/log.js';
import type { Settings } from '../core/settings.js';
import { formatMs } from '../util/text.js';

const IN_WORKER_THREAD = `This application runs in a worker thread, which gets no signals. Forward one:
  in the main thread:  process.on('SIGTERM', () => worker.postMessage('SIGTERM'));
  in this thread:      parentPort.on('message', (m) => m === 'SIGTERM' && app.get(ShutdownService).shutdown());`;

/** Warns at start-up if a worker thread would get no signal, or if the platform would cut a shutdown short. */
export function warnOfPlatform({ platform, limits, given, signals }: Settings, log: Log): void {
  if (signals.length === 0) return;
  if (!isMainThread) log.warnOnce(IN_WORKER_THREAD);
  const needs = `A shutdown may take ${formatMs(limits.timeout)}, but this runs on ${platform?.name}`;
  if (platform?.advice && given.timeout === undefined) {
    log.warnOnce(`${needs}, and by default ${platform.advice}`);
  } else if (platform?.graceMs && limits.timeout >= platform.graceMs) {
    log.warnOnce(
      `${needs}, which kills after ${formatMs(platform.graceMs)}. Set timeout below that.`,
    );
  }
}
