import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { settlesWithin, systemClock } from '../util/clock.js';
import { formatMs, messageOf } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { CannotRun } from './cannot-run.js';

export const POLL_MS = 20;
const MAX_OUTPUT = 256 * 1024;
/** How long to wait for the rest of the output once the processes have been killed. */
const LAST_OUTPUT_MS = 1000;

export interface ExitStatus {
  readonly code: number | null;
  readonly signal: string | null;
}

/** The user's command. It runs in a process group of its own, which stands in for a container. */
export class ServiceProcess {
  /** The end of what the command has printed, on stdout and stderr together. */
  output = '';
  exit?: ExitStatus;
  readonly exited: Promise<ExitStatus>;
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown>;

  private constructor(child: ChildProcess) {
    this.#child = child;
    this.#closed = once(child, 'close').catch(ignore);
    this.exited = new Promise((resolve) =>
      child.once('exit', (code, signal) => resolve((this.exit = { code, signal }))),
    );
    for (const stream of [child.stdout!, child.stderr!]) {
      stream.setEncoding('utf8').on('data', (text: string) => {
        this.output = (this.output + text).slice(-MAX_OUTPUT);
      });
    }
    process.on('exit', this.killAll);
  }

  static async start(
    [file, ...args]: readonly string[],
    env?: NodeJS.ProcessEnv,
  ): Promise<ServiceProcess> {
    const child = spawn(file!, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    try {
      await once(child, 'spawn');
    } catch (error) {
      const hint = /[\s=]/.test(file!)
        ? ' It runs with no shell: give each word as an argument, and set variables with env.'
        : '';
      throw new CannotRun(`The command could not be started: ${messageOf(error)}.${hint}`);
    }
    return new ServiceProcess(child);
  }

  /**
   * Waits for the start-up. Throws `CannotRun` if the command ends first, or takes too long.
   *
   * @param whyNotReady Is polled. It gives the reason why the command is not ready, or `undefined` once it
   * is.
   */
  async untilReady(
    timeoutMs: number,
    whyNotReady: () => Promise<string | undefined>,
  ): Promise<void> {
    for (const giveUpAt = systemClock.now() + timeoutMs; ; await setTimeout(POLL_MS)) {
      const why = await whyNotReady();
      if (this.exit)
        throw new CannotRun(`The command ${describeExit(this.exit)} before it was ready.`);
      if (why === undefined) return;
      if (systemClock.now() < giveUpAt) continue;
      throw new CannotRun(`The command was not ready after ${formatMs(timeoutMs)}: ${why}`);
    }
  }

  /** Sends the signal, and kills the whole group if its first process has not ended after `graceMs`. */
  async terminateWithin(
    graceMs: number,
    signal = 'SIGTERM',
  ): Promise<{ exit: ExitStatus; wasKilled: boolean }> {
    // Like a container runtime, signal only the first process.
    this.#child.kill(signal as NodeJS.Signals);
    const wasKilled = !(await settlesWithin(this.exited, graceMs));
    if (wasKilled) this.killAll();
    return { exit: await this.exited, wasKilled };
  }

  readonly killAll = (): void => {
    try {
      process.kill(-this.#child.pid!, 'SIGKILL');
    } catch {
      // No process of the group is left.
    }
  };

  /** Kills the processes that are left, and reads the rest of their output. */
  async dispose(): Promise<void> {
    this.killAll();
    process.off('exit', this.killAll);
    await settlesWithin(this.#closed, LAST_OUTPUT_MS);
    this.#child.stdout!.destroy();
    this.#child.stderr!.destroy();
  }
}

export function describeExit({ code, signal }: ExitStatus): string {
  return signal ? `ended by ${signal}` : `exited with code ${code}`;
}
