// Detects where the process runs: on which hosting platform, in a terminal, or under `nest start --watch`.
import { execFile } from 'node:child_process';
import cluster from 'node:cluster';
import { existsSync, readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { promisify } from 'node:util';

/** The hosting platform or process manager. */
export interface Platform {
  readonly name: string;
  /** The time from the signal to SIGKILL. Unset if the default `timeout` fits it as a rule. */
  readonly graceMs?: number;
  /** Set if `graceMs` is only the platform's default: what to set for a longer grace period. */
  readonly remedy?: string;
}

/**
 * The `check` and `drill` commands set this environment variable to a platform's name. The module then uses
 * that platform's defaults, while the rest of the application does not believe that it runs there.
 */
export const AS_ON_PLATFORM = 'NESTJS_PREDESTROY_AS_ON';
/** `check` and `drill` set this variable to the path of the code that they run inside the application. */
export const PRELOAD_FILE = 'NESTJS_PREDESTROY_PRELOAD';

export const CLOUD_RUN: Platform = { name: 'Cloud Run', graceMs: 10_000 };

export const DOCKER = withDefault('Docker', 10_000, 'stop_grace_period or --stop-timeout');

/** The variables of hosts that may run Docker with a grace period of their own: AWS, Heroku, Render, Azure, App Engine. */
const OTHER_HOSTS =
  /^(ECS_CONTAINER_\w+|AWS_EXECUTION_ENV|DYNO|RENDER|CONTAINER_APP_NAME|WEBSITE_SITE_NAME|GAE_SERVICE)$/;
/** The command line of an init process or a package manager, which starts one program and passes signals on. */
const LAUNCHER = /^(\S*node )?(\S*\/)?(docker-init|tini|dumb-init|npm|pnpm)\b/;

/** A platform whose grace period the application cannot read. */
function withDefault(name: string, graceMs: number, setting: string): Platform {
  return { name, graceMs, remedy: `raise ${setting}, and set timeout a little below it` };
}

/** @param isTesting A testing module is never what a container runs, even if its test runner is. */
export function platformOf(env: NodeJS.ProcessEnv, isTesting: boolean): Platform | undefined {
  const asOn = env[AS_ON_PLATFORM];
  if (asOn) return asOn === CLOUD_RUN.name ? CLOUD_RUN : { name: asOn };
  if (env.pm_id !== undefined) {
    const graceMs = Number(env.kill_timeout ?? env.PM2_KILL_TIMEOUT);
    if (graceMs > 0) return { name: 'pm2', graceMs };
    return { name: 'pm2', graceMs: 1600, remedy: 'set kill_timeout: 30000 for this application' };
  }
  // Knative on Kubernetes sets K_SERVICE too, and has a grace period of its own.
  if (env.KUBERNETES_SERVICE_HOST) return { name: 'Kubernetes' };
  if (env.K_SERVICE || env.CLOUD_RUN_JOB || env.CLOUD_RUN_WORKER_POOL) return CLOUD_RUN;
  if (env.RAILWAY_ENVIRONMENT_ID) {
    const graceMs = 1000 * Number(env.RAILWAY_DEPLOYMENT_DRAINING_SECONDS);
    if (graceMs > 0) return { name: 'Railway', graceMs };
    return { name: 'Railway', graceMs: 0, remedy: 'set RAILWAY_DEPLOYMENT_DRAINING_SECONDS=30' };
  }
  if (env.FLY_APP_NAME) return withDefault('Fly.io', 5000, 'kill_timeout in fly.toml');
  if (env.NOMAD_ALLOC_ID) return withDefault('Nomad', 5000, "the task's kill_timeout");
  if (isTesting || Object.keys(env).some((name) => OTHER_HOSTS.test(name))) return undefined;
  const pid = cluster.isWorker ? process.ppid : process.pid;
  return existsSync('/.dockerenv') && getsSignalOf(1, pid) ? DOCKER : undefined;
}

/**
 * Whether a signal to the process `first` reaches `pid`, because that is the same process or the one that it has
 * launched. Nothing stops a program in that way if a build's shell or `docker exec` has started it.
 */
function getsSignalOf(first: number, pid: number): boolean {
  if (first === pid) return true;
  try {
    if (!LAUNCHER.test(commandOf(first))) return false;
    // An init process adopts orphans, which come after its own child in this list.
    return getsSignalOf(parseInt(readProc(first, `task/${first}/children`)), pid);
  } catch {
    // The launcher has no child any more, or /proc does not show it.
    return false;
  }
}

const readProc = (pid: number, file: string): string =>
  readFileSync(`/proc/${pid}/${file}`, 'utf8');
const commandOf = (pid: number): string => readProc(pid, 'cmdline').replaceAll('\0', ' ');

export function hasTerminal(): boolean {
  return [0, 1, 2].some((fd) => isatty(fd));
}

/** Whether `nest start --watch` has started this process, directly or through a shell. */
export async function isUnderNestWatch(): Promise<boolean> {
  // The Nest CLI passes this flag, and sets no variable.
  if (!process.execArgv.includes('--enable-source-maps')) return false;
  let pid = process.ppid;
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
async function describeProcess(pid: number): Promise<{ command: string; parent: number }> {
  if (process.platform === 'darwin') {
    const args = ['-ww', '-o', 'ppid=', '-o', 'args=', '-p', String(pid)];
    const { stdout } = await promisify(execFile)('ps', args);
    return { command: stdout, parent: parseInt(stdout) };
  }
  const parent = Number(/^PPid:\s*(\d+)/m.exec(readProc(pid, 'status'))![1]);
  return { command: commandOf(pid), parent };
}
