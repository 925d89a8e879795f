import { isMainThread } from 'node:worker_threads';
import type { Log } from '../core/log.js';
import type { Settings } from '../core/settings.js';
import { formatMs } from '../util/text.js';

const IN_WORKER_THREAD = `This application runs in a worker thread, which gets no signals. Forward one:
  in the main thread:  process.on('SIGTERM', () => worker.postMessage('SIGTERM'));
  in this thread:      parentPort.on('message', (m) => m === 'SIGTERM' && app.get(ShutdownService).shutdown());`;

/**
 * Warns at start-up if a worker thread would get no signal, or if the platform would cut a shutdown short. If
 * the platform's default grace period has shortened `timeout`, it says that.
 */
export function warnOfPlatform({ platform, limits, given, signals }: Settings, log: Log): void {
  if (signals.length === 0) return;
  if (!isMainThread) log.warnOnce(IN_WORKER_THREAD);
  // Whoever sets `timeout` may have raised the grace period too.
  if (platform?.graceMs === undefined || (platform.remedy && given.timeout)) return;
  const { name, graceMs, remedy } = platform;
  const takes = `A shutdown may take ${formatMs(limits.timeout)}`;
  const kills = `this runs on ${name}, which kills after ${formatMs(graceMs)}`;
  const advice = remedy ? ` by default. For more time, ${remedy}.` : '. Set timeout below that.';
  if (limits.timeout >= graceMs) log.warnOnce(`${takes}, but ${kills}${advice}`);
  else if (remedy) log.info(`${takes}, since ${kills}${advice}`);
}
