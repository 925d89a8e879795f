import type { Finding } from '../engine/verdict.js';
import type { Settings } from '../lifecycle/settings.js';
import { processListeners } from '../process/process-listeners.js';
import { recorder } from '../process/recorder.js';
import { describeFrames } from '../process/stack-frames.js';
import { oneLine } from '../util/text.js';

const OF_SIGNAL =
  'It runs at the signal, while work still drains, and its first process.exit() is postponed. If it closes or ' +
  'flushes something, move that into a hook: shutdown.register(hook, { name, phase: Phase.Final }).';
const OF_BROWSER =
  'It closes the browser under the requests that are still running. Launch it with handleSIGTERM: false and ' +
  'handleSIGINT: false, and close it in onModuleDestroy.';
const OF_CRASH =
  'If it exits, the application drains first. If it does not, the application serves on after a crash: ' +
  'set handleCrashes: true to shut down then too.';

const BROWSER_DRIVER = /^@?(puppeteer|playwright)\b/;

/** For `check` and the drill: the other code that listens for a signal or for crashes, and where it is. */
export function listenerFindings({
  signals,
  handleCrashes,
}: Pick<Settings, 'signals' | 'handleCrashes'>): Finding[] {
  const ofSignals = listenersFor(signals).map(({ text, packageName = '' }) => ({
    cause: 'signal-listener',
    fatal: false,
    message: `${text} ${BROWSER_DRIVER.test(packageName) ? OF_BROWSER : OF_SIGNAL}`,
  }));
  const ofCrashes = listenersFor(handleCrashes === undefined ? ['uncaughtException'] : []).map(
    ({ text }) => ({ cause: 'crash-listener', fatal: false, message: `${text} ${OF_CRASH}` }),
  );
  return [...ofSignals, ...ofCrashes];
}

/** One for each package, and one for each place in the application, whatever events they listen for. */
function listenersFor(events: readonly string[]): { text: string; packageName?: string }[] {
  const found = new Map<string, { events: Set<string>; where: string; packageName?: string }>();
  for (const event of events) {
    for (const listener of processListeners.othersFor(event)) {
      const frames = recorder().originOf(listener);
      const packageName = frames[0]?.package;
      const name = listener.name || String(listener).replace(/\s+/g, ' ').slice(0, 60);
      const place = frames.length > 0 && `added at ${describeFrames(frames)}`;
      const where = [!packageName && name, place].filter(Boolean).join(', ');
      const key = packageName ?? where;
      if (!found.has(key)) found.set(key, { events: new Set(), where, packageName });
      found.get(key)!.events.add(event);
    }
  }
  return [...found.values()].map(({ events: its, where, packageName }) => {
    const who = packageName ? `The package ${packageName}` : 'Other code';
    return {
      text: oneLine(`${who} listens for ${[...its].join(' and ')}: ${where}.`),
      packageName,
    };
  });
}
