import type { Engine } from '../../engine/engine.js';
import type { ShutdownReport } from '../../engine/report.js';
import type { Step } from '../../engine/step.js';
import { countAs } from '../../engine/verdict.js';
import { letFileOperationsEnd } from '../../process/leftovers.js';
import { processListeners } from '../../process/process-listeners.js';
import { allowCollection } from '../../tracking/garbage.js';
import { UndeclaredEntry } from '../../tracking/undeclared-entry.js';
import { ignore } from '../../util/waiters.js';
import { SEQUENCE } from '../sequence.js';
import type { UndeclaredWork } from './undeclared-work.js';
import { Waits, type WaitsHost } from './waits.js';

/** What a shutdown uses of the counting. */
export type Counted = Pick<
  UndeclaredWork,
  'running' | 'markLoops' | 'onBegin' | 'awaitsAnswer' | 'takeUnfinished'
>;

type Host = WaitsHost & { readonly engine: Pick<Engine, 'guard'> };

/** Connects the undeclared work that an application counts to the `Waits` of one shutdown. */
export class UndeclaredDrain {
  readonly waits: Waits;
  readonly #counted: Counted;
  readonly #host: Host;
  /** The work of sources that the forced collection has dropped. `waits` names the calls itself. */
  readonly #dropped: string[] = [];
  #forbidCollection = ignore;

  constructor(counted: Counted, host: Host) {
    this.#counted = counted;
    this.#host = host;
    this.waits = new Waits(host);
  }

  /**
   * From now on `waits` knows the work that is running, and all that begins.
   *
   * @param lookAtSources Makes the work of the sources notice that it has been collected.
   */
  follow(areAllLoops: boolean, lookAtSources: () => void): void {
    const { clock, engine, trigger } = this.#host;
    const { loopAgeMs, collectionMs } = trigger.budget;
    const counted = this.#counted;
    counted.markLoops(areAllLoops ? Infinity : clock.now() - loopAgeMs);
    for (const entry of counted.running()) this.waits.add(entry);
    // This runs inside the user's call, which a fault of ours must not reach.
    counted.onBegin = (entry) => engine.guard(() => this.waits.add(entry));
    this.#forbidCollection = allowCollection({
      // On Node 20 a collection would take a request's `AbortSignal.timeout()` out of an `AbortSignal.any()`.
      isDue: (waitedMs) => waitedMs >= collectionMs && !counted.awaitsAnswer,
      look: () => engine.guard(() => [lookAtSources(), counted.running()]),
      onDropped: (work) => work instanceof UndeclaredEntry || this.#dropped.push(work.name),
    });
  }

  /** The shutdown's last step, in which loops, reads and file operations get a moment to end. */
  lastStep(): Step {
    return {
      name: 'undeclared work',
      ...SEQUENCE.undeclaredWork,
      quiet: true,
      run: async ({ signal }) => {
        await this.waits.afterHooks();
        if (processListeners.isExiting) await letFileOperationsEnd(signal);
        await this.waits.end();
      },
      pending: () => [],
    };
  }

  /**
   * Stops following the work, and says what has become of it.
   *
   * @param cut The work of sources that the report names as cut, and that is not named again.
   */
  end(cut: readonly string[]): Pick<ShutdownReport, 'work' | 'stillRunning'> {
    this.#forbidCollection();
    this.#counted.onBegin = undefined;
    const dropped = this.#dropped.filter((name) => !cut.includes(name));
    const work = [...this.waits.named(), ...countAs('never-settles', dropped)];
    return { work, stillRunning: this.#counted.takeUnfinished() };
  }
}
