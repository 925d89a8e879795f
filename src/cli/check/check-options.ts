import { parseArgs } from 'node:util';
import { COMMON_FLAGS, COMMON_USAGE, commonOptions, type CommonOptions } from '../arguments.js';

export interface CheckOptions extends CommonOptions {
  /** A path, or `-` for standard input. */
  readonly manifest?: string;
  readonly container?: string;
  readonly verbose: boolean;
}

export const CHECK_USAGE = `Usage: nestjs-predestroy check [options] -- <command> [args...]

Shows what a shutdown of your application does, and what needs a look. The
application needs ShutdownModule in its imports, and no other change.

It starts the command for real, with your environment: the application connects to
its database and consumes from its queues. Once it is ready, and its timers have had
up to 5 s to tick, it gets SIGTERM.

  --manifest <file>       also check these Kubernetes, Knative or Cloud Run manifests;
                          - reads them from standard input. No cluster is contacted.
  --container <name>      which container, if there are several; or workload/container
  --verbose               show the whole plan, and every timer that is left at the exit
${COMMON_USAGE}

Exit code: 0 if nothing fails, 1 if something does, 2 if the check could not run.

Examples:
  nestjs-predestroy check -- node dist/main.js
  nestjs-predestroy check --strict --expect 'bullmq mail' -- node dist/worker.js
  helm template ./chart | nestjs-predestroy check --manifest - -- node dist/main.js`;

const FLAGS = {
  ...COMMON_FLAGS,
  manifest: { type: 'string' },
  container: { type: 'string' },
  verbose: { type: 'boolean', default: false },
} as const;

/** If an argument is invalid, throws an error that names the flag. */
export function parseCheckOptions(args: readonly string[]): CheckOptions | 'help' {
  const { values, positionals, tokens } = parseArgs({
    args: [...args],
    options: FLAGS,
    allowPositionals: true,
    tokens: true,
  });
  if (values.help) return 'help';
  const { manifest, container, verbose } = values;
  if (tokens.filter((token) => token.kind === 'option' && token.name === 'manifest').length > 1) {
    throw new Error('--manifest takes one file. Give it the one with the workload.');
  }
  if (container !== undefined && manifest === undefined)
    throw new Error('--container needs --manifest.');
  return { ...commonOptions(values, positionals), manifest, container, verbose };
}
