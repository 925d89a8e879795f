import type { Phase } from '../engine/phase.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { Place, ShutdownContext, Step } from '../engine/step.js';
import { ignore } from '../util/waiters.js';
import { idleTogether, type Drainable } from './activity.js';

/** What a source's `finish` is given. */
export interface FinishContext extends ShutdownContext {
  /** Whether `stop` and all the work ended in time. If not, commit only what you know is done. */
  readonly drained: boolean;
}

export interface SourceOptions {
  readonly name: string;
  /** The phase at whose begin it is stopped. */
  readonly phase: Phase;
  /** Takes no more work. It is awaited. */
  readonly stop?: (reason: ShutdownReason) => unknown;
  /** What a shutdown says that it waits for, while that is `stop`. Default: "stop()". */
  readonly stopName?: string;
  /** A step of its own, after the work has ended or was given up. */
  readonly finish?: (context: FinishContext) => unknown;
  /** How the report shows the step of `finish`, if not as "<name> finish". */
  readonly finishStep?: () => Partial<Pick<Step, 'name' | 'quiet' | 'pending' | 'timeout'>>;
  /** The limit of each of its two steps. */
  readonly timeout?: number;
  /** Whether traffic is pushed to it, which calls for the readiness delay. Default: if Intake stops it. */
  readonly isListening?: () => boolean;
  /** Whether it makes the application a service, and no script. Default: unless Drain stops it. */
  readonly isService?: boolean;
  /** Set for work that the user has not declared, which a test's `close()` awaits only briefly. */
  readonly isFound?: boolean;
  /** The server or consumer that it drains. */
  readonly subject?: object;
  /** For a worker: the provider among whose hooks it is awaited. */
  readonly owner?: object;
}

/** The one way in which work is drained: stop taking it, wait for it, give up on it, finish. */
export class Source<W extends Drainable = Drainable> {
  #stopping?: Promise<unknown>;
  #isStopping = false;

  constructor(
    readonly options: SourceOptions,
    readonly work: W,
  ) {}

  /** Calls `stop`, unless it has been called. Its failure is that of the source's step. */
  stop(reason: ShutdownReason): Promise<unknown> {
    if (!this.#stopping) {
      this.#isStopping = true;
      const stop = async (): Promise<unknown> => this.options.stop?.(reason);
      this.#stopping = stop().finally(() => (this.#isStopping = false));
      this.#stopping.catch(ignore);
    }
    return this.#stopping;
  }

  /** Makes it ready for another shutdown. */
  reset(): void {
    this.#stopping = undefined;
  }

  /** @param drained Resolves when the work is done. By default, when this source is idle. */
  steps(place: Place, drained = (): Promise<void> => idleTogether(() => [this.work])): Step[] {
    const { name, timeout, finish, finishStep, owner, stopName = 'stop()' } = this.options;
    const { work } = this;
    const common = { ...place, timeout, owner: owner ?? this, concurrent: owner !== undefined };
    let hasDrained = true;
    const pending = (): string[] => {
      const names = work.names();
      return names.length === 0 && this.#isStopping && this.options.stop ? [stopName] : names;
    };
    const wait: Step = {
      name,
      ...common,
      stopsIn: this.options.stop && this.options.phase,
      run: async ({ reason }) => {
        const stopping = this.stop(reason);
        await stopping.catch(ignore);
        await drained();
        await stopping;
      },
      pending,
      abort(reason) {
        hasDrained = pending().length === 0;
        work.abort(reason);
      },
      giveUp: () => work.giveUp(),
    };
    if (!finish) return [wait];
    const run = ({ signal, reason }: ShutdownContext): unknown =>
      finish({ signal, reason, drained: hasDrained });
    const last = { name: `${name} finish`, ...common, run };
    return [
      wait,
      Object.defineProperties(last, Object.getOwnPropertyDescriptors(finishStep?.() ?? {})),
    ];
  }
}
