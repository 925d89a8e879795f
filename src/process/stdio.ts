import { inspect } from 'node:util';
import { settlesWithin } from '../engine/clock.js';
import { ignore } from '../work/activity.js';

const FLUSH_MS = 1000;

/** Writes past any logger, which may be off, buffered or already closed. */
export function printError(message: string, ...error: [] | [unknown]): void {
  process.stderr.write(`${[message, ...error.map((value) => inspect(value))].join('\n')}\n`);
}

/** After a crash, a broken pipe must not raise a new error with every line that is logged. */
export function ignoreBrokenPipes(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', ignore);
}

/** `process.exit()` drops what a slow pipe has not taken yet. */
export async function flushOutput(leftMs: number): Promise<void> {
  const flushes = [process.stdout, process.stderr]
    .filter((stream) => stream.writableLength > 0)
    .map((stream) => new Promise((resolve) => stream.write('', resolve)));
  await settlesWithin(Promise.all(flushes), Math.min(leftMs, FLUSH_MS));
}
