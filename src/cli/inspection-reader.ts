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
  type ReportData,
  type InspectionMessage,
  type ReadyInfo,
} from './inspection-file.js';
import { POLL_MS, type ServiceProcess } from './service-process.js';

const NOT_IMPORTED =
  'Add ShutdownModule.forRoot() to the imports of its root module, and build it again.';

type Line<T> = Extract<InspectionMessage, { type: T }> & { app: string };

/** Creates the inspection file, and reads the messages that an application with ShutdownModule writes to it. */
export class InspectionReader {
  readonly #folder = mkdtempSync(join(tmpdir(), 'nestjs-predestroy-'));
  readonly #file = join(this.#folder, 'inspection');
  /** The applications that had ended before the signal, such as a context that runs migrations. */
  #endedApps = new Set<string>();

  constructor() {
    writeFileSync(this.#file, '');
    process.on('exit', this.dispose);
  }

  readonly dispose = (): void => {
    process.off('exit', this.dispose);
    rmSync(this.#folder, { recursive: true, force: true });
  };

  /** Gives `env` with the variables that make the command load the preload bundle and write to the file. */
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

  /** The report of the shutdown that began with the signal. The reports of several applications are merged. */
  get report(): ReportData | undefined {
    const all = this.#readCurrent('end');
    if (all.length === 0) return undefined;
    // Applications in one process report the same listeners, so findings with the same message count once.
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

  /** Leaves out the messages of applications that have ended by now. Call it just before the signal is sent. */
  forgetEnded(): void {
    this.#endedApps = new Set(this.#read('end').map(({ app }) => app));
  }

  async untilReady(service: ServiceProcess, timeoutMs: number): Promise<ReadyInfo> {
    let ready: ReadyInfo | undefined;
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

  /**
   * Waits for a message of this type, and gives whether it came. The wait also ends if the command exits, or
   * is too busy to write the message in time.
   */
  async until(type: 'watched' | 'begin', service: ServiceProcess): Promise<boolean> {
    const giveUpAt = systemClock.now() + 2 * WATCH_MS;
    const isThere = (): boolean => this.#readCurrent(type).length > 0;
    while (!isThere() && !service.exit && systemClock.now() < giveUpAt) await setTimeout(POLL_MS);
    return isThere();
  }

  #readCurrent<T extends InspectionMessage['type']>(type: T): Line<T>[] {
    return this.#read(type).filter(({ app }) => !this.#endedApps.has(app));
  }

  #read<T extends InspectionMessage['type']>(type: T): Line<T>[] {
    // The last line is empty, or is still being written.
    const lines = readFileSync(this.#file, 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter((message) => message.type === type);
  }
}
