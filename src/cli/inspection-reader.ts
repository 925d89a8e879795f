import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import { PRELOAD_FILE } from '../process/platform.js';
import { systemClock } from '../util/clock.js';
import { CannotRun } from './cannot-run.js';
import {
  INSPECTION_FILE,
  WATCH_MS,
  type Ending,
  type Inspection,
  type Readiness,
} from './inspection-file.js';
import { POLL_MS, type ServiceProcess } from './service-process.js';

const NOT_IMPORTED =
  'Add ShutdownModule.forRoot() to the imports of its root module, and build it again.';

type Line<T> = Extract<Inspection, { type: T }> & { app: string };

/** Reads what an application that has ShutdownModule tells about itself. */
export class InspectionReader {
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
    const preload = join(root, 'dist/cjs/cli/preload.js');
    return {
      ...env,
      [INSPECTION_FILE]: this.#file,
      [PRELOAD_FILE]: preload,
      NODE_OPTIONS: `${env.NODE_OPTIONS ?? ''} --require ${JSON.stringify(preload)}`,
    };
  }

  /** The reports of the shutdown that began with the signal, as one. */
  get ending(): Ending | undefined {
    const all = this.#readCurrent('end');
    if (all.length === 0) return undefined;
    // Each application tells of the same listeners.
    const found = new Map(all.flatMap(({ findings }) => findings).map((one) => [one.message, one]));
    return {
      clean: all.every(({ clean }) => clean),
      text: all.map(({ text }) => text).join('\n'),
      steps: all.flatMap(({ steps }) => steps),
      stillRunning: all.flatMap(({ stillRunning }) => stillRunning),
      runningAtSignal: all.flatMap(({ runningAtSignal }) => runningAtSignal),
      timersLeft: all.flatMap(({ timersLeft }) => timersLeft),
      findings: [...found.values()],
    };
  }

  /** To be called just before the signal is sent. */
  forgetEnded(): void {
    this.#earlier = new Set(this.#read('end').map(({ app }) => app));
  }

  async untilReady(service: ServiceProcess, timeoutMs: number): Promise<Readiness> {
    let ready: Readiness | undefined;
    await service.untilReady(timeoutMs, async () => {
      const hasStarted = /Nest (application|microservice) successfully started/.test(
        service.output,
      );
      this.forgetEnded();
      if ((ready = this.#readCurrent('ready').at(-1))) return undefined;
      if (this.#read('built').length > 0) return 'raise --start-timeout if it needs longer.';
      if (!hasStarted) return `it has not built ShutdownModule. ${NOT_IMPORTED}`;
      throw new CannotRun(`The application has started without ShutdownModule. ${NOT_IMPORTED}`);
    });
    return ready!;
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
