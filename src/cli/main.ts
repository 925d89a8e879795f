#!/usr/bin/env node
import { createRequire } from 'node:module';
import { exitCodeForSignal } from '../process/exit.js';
import { show } from '../util/text.js';
import { CannotRun } from './cannot-run.js';
import { CHECK_USAGE, parseCheckOptions } from './check/check-options.js';
import { check } from './check/check.js';
import { renderCheck } from './check/render.js';
import { DRILL_USAGE, parseDrillOptions } from './drill/drill-options.js';
import { drill } from './drill/drill.js';
import { renderResult } from './drill/render.js';
import { renderOutput } from './findings.js';

const COULD_NOT_RUN = 2;

const USAGE = `Usage: nestjs-predestroy <check | drill> [options] -- <command> [args...]

  check   Starts your application, shuts it down, and shows the plan and what needs a look.
  drill   Rehearses a deploy under load, and tells whether anything was lost.

Both start the command for real. See nestjs-predestroy check --help, and drill --help.
--version prints the version of the package.`;

interface Subcommand<Options, Result> {
  readonly usage: string;
  parse(args: readonly string[]): Options | 'help';
  run(options: Options): Promise<Result>;
  /** The result as text, followed by the command's output if that may explain the result. */
  render(result: Result, options: Options): string;
}

const CHECK = { usage: CHECK_USAGE, parse: parseCheckOptions, run: check, render: renderCheck };
const DRILL = { usage: DRILL_USAGE, parse: parseDrillOptions, run: drill, render: renderResult };

async function perform<Options extends { json: boolean }, Result extends { passed: boolean }>(
  { usage, parse, run, render }: Subcommand<Options, Result>,
  args: readonly string[],
): Promise<number> {
  let options: Options | 'help';
  try {
    options = parse(args);
  } catch (error) {
    console.error(`${(error as Error).message}\nSee nestjs-predestroy ${args[0]} --help.`);
    return COULD_NOT_RUN;
  }
  if (options === 'help') {
    console.log(usage);
    return 0;
  }
  try {
    const result = await run(options);
    console.log(options.json ? JSON.stringify(result, null, 2) : render(result, options));
    return result.passed ? 0 : 1;
  } catch (error) {
    if (!(error instanceof CannotRun)) throw error;
    const { message, output } = error;
    if (options.json)
      console.log(JSON.stringify({ passed: false, error: message, output }, null, 2));
    console.error(message + renderOutput(output));
    return COULD_NOT_RUN;
  }
}

async function main(args: readonly string[]): Promise<number> {
  // The command runs in a process group of its own, so a signal to the CLI does not reach it. Calling
  // `process.exit()` runs the `exit` listener of `ServiceProcess`, which kills that group.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => process.exit(exitCodeForSignal(signal)));
  }
  switch (args[0]) {
    case 'check':
      return perform(CHECK, args);
    case 'drill':
      return perform(DRILL, args);
    case '--help':
    case '-h':
      console.log(USAGE);
      return 0;
    case '--version':
      console.log(createRequire(import.meta.url)('nestjs-predestroy/package.json').version);
      return 0;
    default:
      console.error(
        args.length > 0 ? `There is no subcommand ${show(args[0])}.\n\n${USAGE}` : USAGE,
      );
      return COULD_NOT_RUN;
  }
}

void main(process.argv.slice(2)).then((code) => (process.exitCode = code));
