// Detects where the process runs: on which hosting platform, in a terminal, or under `nest start --watch`.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { promisify } from 'node:util';

/** The hosting platform or process manager, as far as the environment variables tell. */
export interface Platform {
  readonly name: string;
  /** The time from the signal to SIGKILL, if it can be known. */
  readonly graceMs?: number;
  /**
   * Set if the platform's grace period is short by default and cannot be read here. It says how to raise it.
   */
  readonly advice?: string;
}

/**
 * The `check` and `drill` commands set this environment variable to a platform's name. The module then uses
 * that platform's defaults, while the rest of the application does not believe that it runs there.
 */
export const AS_ON_PLATFORM = 'NESTJS_PREDESTROY_AS_ON';
/** `check` and `drill` set this variable to the path of the code that they run inside the application. */
export const PRELOAD_FILE = 'NESTJS_PREDESTROY_PRELOAD';

export const CLOUD_RUN: Platform = { name: 'Cloud Run', graceMs: 10_000 };

const raise = (setting: string): string =>
  `Set ${setting}, and ShutdownModule's timeout a little below it.`;

export function platformOf(env: NodeJS.ProcessEnv): Platform | undefined {
  if (env.pm_id !== undefined) {
    const graceMs = Number(env.kill_timeout ?? env.PM2_KILL_TIMEOUT);
    if (graceMs > 0) return { name: 'pm2', graceMs };
    return {
      name: 'pm2',
      advice: 'it kills after 1.6 s. Set kill_timeout: 30000 for this application.',
    };
  }
  // Knative on Kubernetes sets K_SERVICE too, and has a grace period of its own.
  if (env.KUBERNETES_SERVICE_HOST) return { name: 'Kubernetes' };
  if (env.K_SERVICE || env.CLOUD_RUN_JOB || env.CLOUD_RUN_WORKER_POOL) return CLOUD_RUN;
  if (env.RAILWAY_ENVIRONMENT_ID) {
    const graceMs = 1000 * Number(env.RAILWAY_DEPLOYMENT_DRAINING_SECONDS);
    if (graceMs > 0) return { name: 'Railway', graceMs };
    return {
      name: 'Railway',
      advice: 'it kills at once. Set RAILWAY_DEPLOYMENT_DRAINING_SECONDS=30.',
    };
  }
  if (env.FLY_APP_NAME) {
    return { name: 'Fly.io', advice: `it kills after 5 s. ${raise('kill_timeout in fly.toml')}` };
  }
  if (env.NOMAD_ALLOC_ID) {
    return { name: 'Nomad', advice: `it kills after 5 s. ${raise("the task's kill_timeout")}` };
  }
  return undefined;
}

export function hasTerminal(): boolean {
  return [0, 1, 2].some((fd) => isatty(fd));
}

/** Whether `nest start --watch` has started this process, directly or through a shell. */
export async function isUnderNestWatch(): Promise<boolean> {
  // The Nest CLI passes this flag, and sets no variable.
  if (!process.execArgv.includes('--enable-source-maps')) return false;
  let pid = String(process.ppid);
  for (let level = 0; level < 2; level++) {
    const { command, parent } = await describeProcess(pid);
    if (/\bnest(\.js)? +start\b.* (--watch|-w)\b/.test(command)) return true;
    pid = parent;
  }
  return false;
}

/**
 * The command line of a process, and the ID of its parent. Production servers run with `--enable-source-maps`
 * too and must not spawn a program, so this reads /proc. macOS has only `ps`, which the Nest CLI uses too.
 */
async function describeProcess(pid: string): Promise<{ command: string; parent: string }> {
  if (process.platform === 'darwin') {
    const args = ['-ww', '-o', 'ppid=', '-o', 'args=', '-p', pid];
    const { stdout } = await promisify(execFile)('ps', args);
    return { command: stdout, parent: stdout.trim().split(' ', 1)[0]! };
  }
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  return {
    command: read('cmdline').replaceAll('\0', ' '),
    parent: /^PPid:\s*(\d+)/m.exec(read('status'))![1]!,
  };
}
