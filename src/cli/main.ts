#!/usr/bin/env node
import { interruptedBy } from '../process/exit-code.js';
import { drill } from './drill.js';
import { DrillError } from './drill-error.js';
import { parseDrillOptions, USAGE, type DrillOptions } from './drill-options.js';
import { renderOutput, renderResult } from './render.js';

const COULD_NOT_RUN = 2;

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\u001b[K${text}`);
}

async function run(options: DrillOptions): Promise<number> {
  // The command is in a process group of its own, which an `exit` listener kills.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(signal, () => process.exit(interruptedBy(signal)));
  try {
    const result = await drill(options, { onProgress: showProgress }).finally(() =>
      showProgress(''),
    );
    const text = renderResult(result) + (result.passed ? '' : renderOutput(result.output));
    console.log(options.json ? JSON.stringify(result, null, 2) : text);
    return result.passed ? 0 : 1;
  } catch (error) {
    if (!(error instanceof DrillError)) throw error;
    const { message, output } = error;
    if (options.json)
      console.log(JSON.stringify({ passed: false, error: message, output }, null, 2));
    console.error(message + renderOutput(output));
    return COULD_NOT_RUN;
  }
}

async function main(args: readonly string[]): Promise<number> {
  let options: DrillOptions | 'help';
  try {
    options = parseDrillOptions(args);
  } catch (error) {
    console.error(
      args.length === 0 ? USAGE : `${(error as Error).message}\nSee nestjs-predestroy --help.`,
    );
    return COULD_NOT_RUN;
  }
  if (options !== 'help') return run(options);
  console.log(USAGE);
  return 0;
}

void main(process.argv.slice(2)).then((code) => (process.exitCode = code));
