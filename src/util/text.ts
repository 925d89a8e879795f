import { inspect, type InspectOptions } from 'node:util';

/** Escapes control characters, so that a user's text cannot forge a log line or steer a terminal. */
export function oneLine(text: unknown): string {
  return asText(text).replace(
    /[\p{Cc}\p{Zl}\p{Zp}]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** `util.inspect()`, also for a value whose getters throw. */
function describe(value: unknown, options?: InspectOptions): string {
  try {
    return inspect(value, options);
  } catch {
    return `[an unprintable ${typeof value}]`;
  }
}

/** Any value, briefly and on one line. */
export function show(value: unknown): string {
  return oneLine(describe(value, { depth: 1, breakLength: Infinity, maxStringLength: 200 }));
}

/** The message of whatever was thrown, on one line. It never throws. */
export function messageOf(error: unknown): string {
  try {
    const message = (error as Partial<Error> | undefined)?.message;
    return typeof message === 'string' && message !== '' ? oneLine(message) : show(error);
  } catch {
    return '[an error whose message cannot be read]';
  }
}

export function formatMs(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(2))} s`;
}

/** How often each name occurs. */
export function countEach(names: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

/** Names for a log line: repeats are counted, and a long list is cut. */
export function listNames(names: Iterable<string>, max = 10): string {
  return listCounts([...countEach(names)], max);
}

/** Like `listNames()`, for names that have already been counted. */
export function listCounts(counts: readonly (readonly [string, number])[], max = 10): string {
  const shown = counts
    .slice(0, max)
    .map(([name, count]) => oneLine(name) + (count > 1 ? ` (×${count})` : ''));
  const more = counts.slice(max).reduce((sum, [, count]) => sum + count, 0);
  return shown.join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/**
 * Formats an error with its stack, cause and fields. A line break inside a message is escaped, so that the
 * message cannot begin a line of its own.
 */
export function stackOf(error: unknown): string {
  const lines = describe(error).split(/\n(?= +at | +\.\.\. | +\[?[\w$]+\]?: | *[}\]],?$)/m);
  return lines.map(oneLine).join('\n');
}

/** A string as it is, and any other value as `show()` gives it. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : show(value);
}

/** Like `JSON.parse()`, but returns `undefined` for text that is not valid JSON. */
export function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
