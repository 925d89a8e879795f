import { execFileSync } from 'node:child_process';

export const TIME_LIMIT_MS = 600_000;

/** Gives the command's output, and throws with it if the command fails. */
export function run(cwd, [file, ...args], env = {}) {
  try {
    return execFileSync(file, args, {
      cwd,
      env: { ...process.env, ...env },
      encoding: 'utf8',
      stdio: 'pipe',
      timeout: TIME_LIMIT_MS,
    });
  } catch (error) {
    throw new Error(`${file} ${args.join(' ')} failed:\n${error.stdout}${error.stderr}`);
  }
}
