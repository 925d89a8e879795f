import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import type { Finding } from '../engine/verdict.js';
import { INSPECTION_FILE, WATCH_MS } from '../process/inspection-file.js';
import type { Ending, Inspection, Readiness } from '../process/inspection-file.js';
import { systemClock } from '../util/clock.js';
import { formatMs } from '../util/text.js';
import { CannotRun } from './cannot-run.js';
import { describeExit, type ServiceProcess } from './service-process.js';

const POLL_MS = 20;
const NOT_IMPORTED =
  'Add ShutdownModule.forRoot() to the imports of its root module, and build it again.';

type Line<T> = Extract<Inspection, { type: T }> & { app: string };

/** Reads what an application that has ShutdownModule tells about itself. */
export class Inspector {
  readonly #folder = mkdtempSync(join(tmpdir(), 'nestjs-predestroy-'));
  readonly #file = join(this.#folder, 'inspection');
  /** The applications that had ended before the signal, such as a context that runs migrations. */
  #earlier = new Set<string>();

  constructor() {
    writeFileSync(this.#file, '');
    process.on('exit', this.dispose);
  }

  readonly dispose = (): void => {
    process.off('exit', this.dispose);
    rmSync(this.#folder, { recursive: true, force: true });
  };

  /** The environment for the command. */
  addTo(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    const root = dirname(createRequire(import.meta.url).resolve('nestjs-predestroy/package.json'));
    const preload = `--require ${JSON.stringify(join(root, 'dist/cjs/cli/preload.js'))}`;
    return {
      ...env,
      [INSPECTION_FILE]: this.#file,
      NODE_OPTIONS: `${env.NODE_OPTIONS ?? ''} ${preload}`,
    };
  }

  /** What the applications say of their timers and of other listeners, each thing once. */
  get notes(): Finding[] {
    const all = this.#readCurrent('notes').flatMap(({ findings }) => findings);
    return [...new Map(all.map((finding) => [finding.message, finding])).values()];
  }

  /** The reports of the shutdown that began with the signal, as one. */
  get ending(): Ending | undefined {
    const all = this.#readCurrent('end');
    if (all.length === 0) return undefined;
    return {
      clean: all.every(({ clean }) => clean),
      text: all.map(({ text }) => text).join('\n'),
      steps: all.flatMap(({ steps }) => steps),
      stillRunning: all.flatMap(({ stillRunning }) => stillRunning),
      runningAtSignal: all.flatMap(({ runningAtSignal }) => runningAtSignal),
      timersLeft: all.flatMap(({ timersLeft }) => timersLeft),
      findings: all.flatMap(({ findings }) => findings),
    };
  }

  /** To be called just before the signal is sent. */
  forgetEnded(): void {
    this.#earlier = new Set(this.#read('end').map(({ app }) => app));
  }

  async untilReady(service: ServiceProcess, timeoutMs: number): Promise<Readiness> {
    const giveUpAt = systemClock.now() + timeoutMs;
    for (; ; await setTimeout(POLL_MS)) {
      const { exit, output } = service;
      this.forgetEnded();
      const ready = this.#readCurrent('ready').at(-1);
      if (exit) throw new CannotRun(`The command ${describeExit(exit)} before it was ready.`);
      if (ready) return ready;
      const hasModule = this.#read('built').length > 0;
      if (!hasModule && /Nest (application|microservice) successfully started/.test(output)) {
        throw new CannotRun(`The application has started without ShutdownModule. ${NOT_IMPORTED}`);
      }
      if (systemClock.now() < giveUpAt) continue;
      const hint = hasModule
        ? 'Raise --start-timeout if it needs longer.'
        : `If it has started: ${NOT_IMPORTED}`;
      throw new CannotRun(`The application was not ready after ${formatMs(timeoutMs)}. ${hint}`);
    }
  }

  /** Resolves when the application has said this, has exited, or is too busy to say it. */
  async until(type: 'watched' | 'begin', service: ServiceProcess): Promise<boolean> {
    const giveUpAt = systemClock.now() + 2 * WATCH_MS;
    const hasSaidIt = (): boolean => this.#readCurrent(type).length > 0;
    while (!hasSaidIt() && !service.exit && systemClock.now() < giveUpAt) await setTimeout(POLL_MS);
    return hasSaidIt();
  }

  #readCurrent<T extends Inspection['type']>(type: T): Line<T>[] {
    return this.#read(type).filter(({ app }) => !this.#earlier.has(app));
  }

  #read<T extends Inspection['type']>(type: T): Line<T>[] {
    // The last line is empty, or is still being written.
    const lines = readFileSync(this.#file, 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter((message) => message.type === type);
  }
}
