import { note, type Finding } from '../../core/report/verdict.js';
import type { ProcessListeners } from '../../process/process-listeners.js';
import { groupBy } from '../../util/group-by.js';
import { oneLine } from '../../util/text.js';
import type { Inspected } from './inspected.js';
import { recorder } from './recorder.js';
import { describeFrames } from './stack-frames.js';

const SIGNAL_FIX =
  'It runs at the signal, while work still drains, and its first process.exit() is postponed. If it closes or ' +
  'flushes something, move that into a hook: shutdown.register(hook, { name, phase: Phase.Final }).';
const BROWSER_FIX =
  'It closes the browser under the requests that are still running. Launch it with handleSIGTERM: false and ' +
  'handleSIGINT: false, and close it in onModuleDestroy.';
const CRASH_FIX =
  'If it exits, the application drains first. If it does not, the application serves on after a crash: ' +
  'set handleCrashes: true to shut down then too.';

const BROWSER_LIB = /^@?(puppeteer|playwright)\b/;

/** Notes on other code that listens for a shutdown signal or for crashes, with the place of that code. */
export function listenerFindings({ settings, processListeners }: Inspected): Finding[] {
  const { signals, handleCrashes } = settings;
  const signalNotes = listenersFor(signals, processListeners).map(({ text, packageName = '' }) =>
    note('signal-listener', `${text} ${BROWSER_LIB.test(packageName) ? BROWSER_FIX : SIGNAL_FIX}`),
  );
  const crashNotes = listenersFor(
    handleCrashes === undefined ? ['uncaughtException'] : [],
    processListeners,
  ).map(({ text }) => note('crash-listener', `${text} ${CRASH_FIX}`));
  return [...signalNotes, ...crashNotes];
}

/**
 * Describes the listeners that other code has for these events. It gives one description for each package,
 * and one for each place in the application, however many of the events they listen for.
 */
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
    const eventNames = [...new Set(group.map(({ event }) => event))].join(' and ');
    return { text: oneLine(`${who} listens for ${eventNames}: ${where}.`), packageName };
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
