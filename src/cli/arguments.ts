// The flags that `check` and `drill` share, with their help text and their validation.
import type { parseArgs } from 'node:util';
import * as checks from '../util/option-checks.js';

export const COMMON_FLAGS = {
  strict: { type: 'boolean', default: false },
  allow: { type: 'string', multiple: true },
  expect: { type: 'string', multiple: true },
  'start-timeout': { type: 'string', default: '60s' },
  json: { type: 'boolean', default: false },
  help: { type: 'boolean', short: 'h' },
} as const;

export const COMMON_USAGE = `  --strict                fail on any finding
  --allow <text>          accept a note by any part of its text or by its [cause], but a
                          failure only by its exact [cause]. May be repeated.
  --expect <step>         fail unless the shutdown has this step or queue. May be repeated.
  --start-timeout <time>  how long the command may take to get ready (default: 60s)
  --json                  print the result as JSON
  -h, --help`;

export interface CommonOptions {
  readonly command: readonly string[];
  readonly strict: boolean;
  readonly allow: readonly string[];
  readonly expect: readonly string[];
  readonly startTimeoutMs: number;
  readonly json: boolean;
}

type CommonValues = ReturnType<typeof parseArgs<{ options: typeof COMMON_FLAGS }>>['values'];

/** @param positionals The subcommand, and then the command to start. */
export function commonOptions(values: CommonValues, positionals: readonly string[]): CommonOptions {
  // Empty text, as from a shell variable that is not set, is refused: `--allow ''` would match every note.
  const texts = (flag: 'allow' | 'expect'): string[] =>
    (values[flag] ?? []).map((text) => checks.text(text.trim(), `--${flag}`));
  const startTimeoutMs = checks.longDuration(values['start-timeout'], '--start-timeout');
  const command = positionals.slice(1);
  if (!command[0]?.trim())
    throw new Error('The command to start is missing. Put it last, after --.');
  const { strict, json } = values;
  return { command, strict, allow: texts('allow'), expect: texts('expect'), startTimeoutMs, json };
}
