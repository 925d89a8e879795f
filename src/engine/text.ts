import { inspect } from 'node:util';

/** Escapes control characters, so that a user's text cannot forge a log line or steer a terminal. */
export function oneLine(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Any value, briefly and on one line. */
export function show(value: unknown): string {
  return oneLine(inspect(value, { depth: 1, breakLength: Infinity, maxStringLength: 200 }));
}

/** The message of whatever was thrown, on one line. */
export function messageOf(error: unknown): string {
  const message = (error as Partial<Error> | undefined)?.message;
  return typeof message === 'string' && message !== '' ? oneLine(message) : show(error);
}

export function formatMs(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(2))} s`;
}

/** Names for a log line: repeats are counted, and a long list is cut. */
export function listNames(names: Iterable<string>, most = 10): string {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  const shown = [...counts]
    .slice(0, most)
    .map(([name, count]) => oneLine(count > 1 ? `${name} (×${count})` : name));
  return shown.join(', ') + (counts.size > most ? ` and ${counts.size - most} more` : '');
}

/** A string as it is, and any other value as `show()` gives it. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : show(value);
}
