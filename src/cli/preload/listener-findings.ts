import { note, type Finding } from '../../core/report/verdict.js';
import type { ProcessListeners } from '../../process/process-listeners.js';
import { groupBy } from '../../util/group-by.js';
import { oneLine } from '../../util/text.js';
import type { Inspected } from './inspected.js';
import { recorder } from './recorder.js';
import { describeFrames } from './stack-frames.js';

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
export function listenerFindings({ settings, processListeners }: Inspected): Finding[] {
  const { signals, handleCrashes } = settings;
  const ofSignals = listenersFor(signals, processListeners).map(({ text, packageName = '' }) =>
    note('signal-listener', `${text} ${BROWSER_DRIVER.test(packageName) ? OF_BROWSER : OF_SIGNAL}`),
  );
  const ofCrashes = listenersFor(
    handleCrashes === undefined ? ['uncaughtException'] : [],
    processListeners,
  ).map(({ text }) => note('crash-listener', `${text} ${OF_CRASH}`));
  return [...ofSignals, ...ofCrashes];
}

/** One for each package, and one for each place in the application, whatever events they listen for. */
function listenersFor(
  events: readonly string[],
  processListeners: ProcessListeners,
): { text: string; packageName?: string }[] {
  const all = events.flatMap((event) =>
    processListeners.othersFor(event).map((listener) => ({ event, ...describeListener(listener) })),
  );
  return [...groupBy(all, (one) => one.packageName ?? one.where).values()].map((group) => {
    const { where, packageName } = group[0]!;
    const who = packageName ? `The package ${packageName}` : 'Other code';
    const its = [...new Set(group.map(({ event }) => event))].join(' and ');
    return { text: oneLine(`${who} listens for ${its}: ${where}.`), packageName };
  });
}

function describeListener(listener: { readonly name: string }): {
  where: string;
  packageName?: string;
} {
  const frames = recorder.originOf(listener);
  const packageName = frames[0]?.package;
  const name = listener.name || String(listener).replace(/\s+/g, ' ').slice(0, 60);
  const place = frames.length > 0 && `added at ${describeFrames(frames)}`;
  return { where: [!packageName && name, place].filter(Boolean).join(', '), packageName };
}
