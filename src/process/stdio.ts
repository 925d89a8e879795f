import { nextTurn, settlesWithin } from '../util/clock.js';
import { stackOf } from '../util/text.js';

const FLUSH_MS = 1000;

/** Writes straight to stderr, because the logger may be off, buffered or already closed. */
export function printError(message: string, ...error: [] | [unknown]): void {
  process.stderr.write(`${[message, ...error.map(stackOf)].join('\n')}\n`);
}

/**
 * Ignores errors of stdout and stderr, so that logging cannot crash the shutdown when nobody reads the output
 * any more. Returns a function that undoes this.
 */
export function ignoreBrokenPipes(): () => Promise<void> {
  const streams = [process.stdout, process.stderr];
  const listener = (): void => {};
  for (const stream of streams) stream.on('error', listener);
  return async () => {
    // The error of the last write comes a tick after it.
    await nextTurn();
    for (const stream of streams) stream.off('error', listener);
  };
}

/** Waits briefly for stdout and stderr, since `process.exit()` drops what a slow pipe has not taken yet. */
export async function flushOutput(leftMs: number): Promise<void> {
  const flushes = [process.stdout, process.stderr]
    .filter((stream) => stream.writableLength > 0)
    .map((stream) => new Promise((resolve) => stream.write('', resolve)));
  await settlesWithin(Promise.all(flushes), Math.min(leftMs, FLUSH_MS));
}
