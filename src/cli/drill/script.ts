import { settlesWithin } from '../../util/clock.js';
import { ServiceProcess, type ExitStatus } from '../service-process.js';

const SCRIPT_MS = 60_000;

export interface ScriptResult extends ExitStatus {
  readonly output: string;
}

/**
 * Runs the script of `--before` or `--verify` in a shell, for a minute at most. Processes that the script has
 * started are killed when it ends.
 */
export async function runScript(script: string, env: NodeJS.ProcessEnv): Promise<ScriptResult> {
  const shell = await ServiceProcess.start(['sh', '-c', script], env);
  await settlesWithin(shell.exited, SCRIPT_MS);
  await shell.dispose();
  return { ...(await shell.exited), output: shell.output };
}
