import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { INSPECTION_FILE } from '../process/inspection-file.js';
import type { Ending, Inspection, Readiness } from '../process/inspection-file.js';
import { systemClock } from '../util/clock.js';
import { formatMs } from '../util/text.js';
import { CannotRun } from './cannot-run.js';
import { describeExit, type ServiceProcess } from './service-process.js';

const POLL_MS = 20;
const NOT_IMPORTED =
  'Add ShutdownModule.forRoot() to the imports of its root module, and build it again.';

/** Reads what an application that has ShutdownModule tells about itself. */
export class Inspector {
  readonly #folder = mkdtempSync(join(tmpdir(), 'nestjs-predestroy-'));
  readonly #file = join(this.#folder, 'inspection');
  /** For the command's environment. */
  readonly env = { [INSPECTION_FILE]: this.#file };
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

  get timesAskedForReadiness(): number {
    return this.#read('readiness asked').length;
  }

  /** The reports of the shutdown that began with the signal, as one. */
  get ending(): Ending | undefined {
    const all = this.#read('end').filter(({ app }) => !this.#earlier.has(app));
    if (all.length === 0) return undefined;
    return {
      clean: all.every(({ clean }) => clean),
      text: all.map(({ text }) => text).join('\n'),
      stillRunning: all.flatMap(({ stillRunning }) => stillRunning),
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
      const ready = this.#read('ready').findLast(({ app }) => !this.#earlier.has(app));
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

  #read<T extends Inspection['type']>(
    type: T,
  ): (Extract<Inspection, { type: T }> & { app: string })[] {
    // The last line is empty, or is still being written.
    const lines = readFileSync(this.#file, 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter((message) => message.type === type);
  }
}
